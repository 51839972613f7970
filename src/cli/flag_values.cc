#include "cli/flag_values.h"

#include <charconv>
#include <cstdlib>
#include <optional>

#include "base/fail.h"

namespace deltafin {
namespace {

template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

uint64_t ParseCount(const std::string& text, uint64_t least, uint64_t most) {
  const std::optional<uint64_t> count = ParseInteger<uint64_t>(text);
  if (count && *count >= least && *count <= most) return *count;
  if (most == UINT64_MAX)
    Fail(ErrorKind::kUsage, "'{}' is not a whole number of {} or more", text, least);
  Fail(ErrorKind::kUsage, "'{}' is not a whole number from {} to {}", text, least, most);
}

double ParseNumber(const std::string& text, double least, double most) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (!text.empty() && *end == '\0' && number >= least && number <= most) return number;
  Fail(ErrorKind::kUsage, "'{}' is not a number from {} to {}", text, least, most);
}

uint64_t ParseSeed(const std::string& text) {
  if (const auto seed = ParseInteger<uint64_t>(text)) return *seed;
  if (const auto seed = ParseInteger<int64_t>(text)) return static_cast<uint64_t>(*seed);
  Fail(ErrorKind::kUsage, "'{}' is not a whole number of 64 bits", text);
}

std::vector<TokenId> ParseIds(const std::string& text) {
  constexpr std::string_view kSeparators = "[], \t\r\n";
  std::vector<TokenId> ids;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string::npos;) {
    const size_t end = text.find_first_of(kSeparators, at);
    const std::string word = text.substr(at, end - at);
    const std::optional<TokenId> id = ParseInteger<TokenId>(word);
    if (!id) Fail(ErrorKind::kUsage, "'{}' is not a token id; write a list such as 1,2,3", word);
    ids.push_back(*id);
    at = text.find_first_not_of(kSeparators, end);
  }
  return ids;
}

ReasoningEffort ParseEffort(const std::string& text) {
  if (const auto effort = FindReasoningEffort(text)) return *effort;
  Fail(ErrorKind::kUsage, "'{}' is not one of low, high, max and none", text);
}

}  // namespace deltafin
