#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>

namespace deltafin {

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
