#pragma once

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace deltafin {

inline std::string ToLower(std::string_view original) {
  std::string text(original);
  for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
  return text;
}

// `from` must not be empty.
inline std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result += text;
  return result;
}

// Removes `prefix` from the front of the text, and returns whether it was there.
inline bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Moves a decimal number from the front of the text, and returns whether one was there that fits.
template <typename Integer>
bool ConsumeNumber(std::string_view& text, Integer& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

// Like ConsumeNumber, but the number must be the whole text.
template <typename Integer>
bool ParseInteger(std::string_view text, Integer& number) {
  return ConsumeNumber(text, number) && text.empty();
}

// Formats a count with its noun: "1 token", "2 tokens" or "2 passes".
inline std::string Counted(size_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') || noun.ends_with('x') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

// Quotes one word, if it needs it, for a command that a user can paste.
inline std::string QuoteForShell(const std::string& word) {
  const bool is_plain = word.find_first_of(" \t\n!\"#$&'()*;<>?[\\]^`{|}~") == std::string::npos;
  if (is_plain && !word.empty()) return word;
  return fmt::format("'{}'", ReplaceAll(word, "'", R"('\'')"));
}

// Formats a remedy, such as "run `deltafin setup --model MODEL`", quoted for a shell.
inline std::string SuggestCommand(std::string_view command, const std::filesystem::path& model) {
  return fmt::format("run `deltafin {} --model {}`", command, QuoteForShell(model.string()));
}

}  // namespace deltafin
