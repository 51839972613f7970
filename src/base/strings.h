#pragma once

#include <fmt/format.h>

#include <cctype>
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

// Formats a count with its noun: "1 token", "2 tokens" or "2 passes".
inline std::string Counted(size_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

// Quotes one word, if it needs it, for a command that a user can paste.
inline std::string QuoteForShell(const std::string& word) {
  const bool is_plain = word.find_first_of(" \t\n!\"#$&'()*;<>?[\\]^`{|}~") == std::string::npos;
  if (is_plain && !word.empty()) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

// Formats a remedy, such as "run `deltafin setup --model MODEL`", quoted for a shell.
inline std::string SuggestCommand(std::string_view command, const std::filesystem::path& model) {
  return fmt::format("run `deltafin {} --model {}`", command, QuoteForShell(model.string()));
}

}  // namespace deltafin
