#include "cli/flags/flag_values.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <optional>
#include <set>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "install/setup/setup_options.h"

namespace deltafin::cli {

constexpr double kLeastRateGbS = 0.0001;
constexpr double kMostRateGbS = 1000;
namespace {

template <typename Parse>
auto ParseEach(const std::string& text, const Parse& parse) {
  std::vector<decltype(parse(text))> values;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    values.push_back(parse(text.substr(start, end - start)));
    start = end + 1;
  }
  return values;
}

}  // namespace

uint64_t ParseCount(const std::string& text, uint64_t least, uint64_t most) {
  if (uint64_t count = 0; ParseInteger(text, count) && count >= least && count <= most)
    return count;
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
  if (uint64_t seed = 0; ParseInteger(text, seed)) return seed;
  if (int64_t seed = 0; ParseInteger(text, seed)) return static_cast<uint64_t>(seed);
  Fail(ErrorKind::kUsage, "'{}' is not a whole number of 64 bits", text);
}

std::vector<TokenId> ParseIds(const std::string& text) {
  constexpr std::string_view kSeparators = "[], \t\r\n";
  std::vector<TokenId> ids;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string::npos;) {
    const size_t end = text.find_first_of(kSeparators, at);
    const std::string word = text.substr(at, end - at);
    if (!ParseInteger(word, ids.emplace_back()))
      Fail(ErrorKind::kUsage, "'{}' is not a token id; write a list such as 1,2,3", word);
    at = text.find_first_not_of(kSeparators, end);
  }
  return ids;
}

text::ReasoningEffort ParseEffort(const std::string& text) {
  if (const auto effort = text::FindReasoningEffort(text)) return *effort;
  Fail(ErrorKind::kUsage, "'{}' is not one of low, high, max and none", text);
}

SpineForm ParseSpineForm(const std::string& text) {
  if (text == "exact") return SpineForm::kExact;
  if (text == "bf16") return SpineForm::kBf16;
  if (text == "int8") return SpineForm::kInt8;
  Fail(ErrorKind::kUsage, "'{}' is not one of exact, bf16 and int8", text);
}

ModelFamily ParseArch(const std::string& text) {
  if (text == "k3") return ModelFamily::kK3;
  if (text == "k3.1") return ModelFamily::kK31;
  Fail(ErrorKind::kUsage, "'{}' is neither k3 nor k3.1", text);
}

ExpertChoice ParseExpertChoice(const std::string& text) {
  if (text == "auto") return ExpertChoice::kAuto;
  if (text == "coded") return ExpertChoice::kCoded;
  if (text == "plain") return ExpertChoice::kPlain;
  Fail(ErrorKind::kUsage, "'{}' is not one of auto, coded and plain", text);
}

CacheType ParseCacheType(const std::string& text) {
  for (const CacheType type : {CacheType::kF32, CacheType::kBf16}) {
    if (text == NameOf(type)) return type;
  }
  Fail(ErrorKind::kUsage, "'{}' is neither f32 nor bf16", text);
}

draft::DraftMode ParseDraftMode(const std::string& text) {
  for (const auto& [name, mode] : {std::pair("auto", draft::DraftMode::kAuto),
                                   {"off", draft::DraftMode::kOff},
                                   {"lookup", draft::DraftMode::kLookup},
                                   {"dspark", draft::DraftMode::kDspark},
                                   {"qwen", draft::DraftMode::kQwen}}) {
    if (text == name) return mode;
  }
  Fail(ErrorKind::kUsage, "'{}' is none of auto, off, lookup, dspark and qwen", text);
}

io::DriveChoice ParseDrive(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string rate = colon == std::string::npos ? "" : text.substr(colon + 1);
  // A folder's own name may hold a colon.
  const bool has_rate = !rate.empty() && rate.find('/') == std::string::npos &&
                        rate.find_first_of("0123456789.-") == 0 &&
                        !std::filesystem::is_directory(text);
  const std::string folder = has_rate ? text.substr(0, colon) : text;
  if (folder.empty()) Fail(ErrorKind::kUsage, "'{}' names no folder; write DIR or DIR:GBPS", text);
  if (!has_rate) return {folder};
  return {folder, ParseRate(rate)};
}

double ParseRate(const std::string& text) { return ParseNumber(text, kLeastRateGbS, kMostRateGbS); }

std::vector<double> ParseRates(const std::string& text) { return ParseEach(text, ParseRate); }

std::vector<double> ParseChances(const std::string& text) {
  return ParseEach(text, [](const std::string& chance) { return ParseNumber(chance, 0, 1); });
}

size_t ParseBudget(const std::string& text) {
  const size_t bytes = ParseBytes(text);
  if (bytes == 0)
    Fail(ErrorKind::kUsage, "a budget of 0 is too small; leave the flag out to use what is free");
  return bytes;
}

std::vector<size_t> ParseBudgets(const std::string& text) { return ParseEach(text, ParseBudget); }

bool ParseCpuShare(const std::string& text) {
  if (text == "auto" || text == "off") return text == "auto";
  Fail(ErrorKind::kUsage, "'{}' is neither auto nor off", text);
}

double ParseShare(const std::string& text) {
  if (text == "none") return 0;
  if (text == "full") return 1;
  try {
    if (!text.ends_with('%')) return ParseNumber(text, 0, 1);
    return ParseNumber(text.substr(0, text.size() - 1), 0, 100) / 100;
  } catch (const Error&) {
    Fail(ErrorKind::kUsage, "'{}' is not a share; write none, full, 20% or 0.2", text);
  }
}

uint64_t ParseCap(const std::string& text) {
  return text == "none" ? install::kNoCap : ParseBytes(text);
}

std::pair<std::string, hub::RepositoryChoice> ParseCompanion(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  // The name becomes that of a folder in the store.
  const std::set<std::string> taken = {std::string(store::kMainModel), "hashed", "incoming",
                                       "index", "locks"};
  if (equals == std::string::npos || !store::IsPlainName(name) || taken.contains(name)) {
    Fail(ErrorKind::kUsage,
         "'{}' is not NAME=REPOSITORY, with a name of a-z, 0-9 and - other than {}", text,
         fmt::join(taken, ", "));
  }
  return {name, hub::RepositoryChoice::Parse(text.substr(equals + 1))};
}

}  // namespace deltafin::cli
