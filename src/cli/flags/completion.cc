#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <string_view>

#include "base/fail.h"
#include "base/strings.h"
#include "cli/flags/command_line.h"
#include "cli/terminal/output.h"

namespace deltafin::cli {
namespace {

enum class Paths { kNone, kFiles, kFolders };

// One name of a flag.
struct Option {
  std::string name;
  const Flag* flag = nullptr;
  Paths paths = Paths::kNone;

  bool takes_value() const { return !flag->type.empty(); }
};

// What may follow the words that name a command.
struct Level {
  std::string words;  // Such as "deltafin benchmark model".
  std::vector<Option> options;
  std::vector<std::pair<std::string, std::string>> next_words;  // Each with its help.
  bool has_subcommands = false;
};

Paths PathsOf(const std::string& type) {
  if (type == "F") return Paths::kFiles;
  const bool is_folder =
      type == "M" || type == "STORE" || type == "FOLDER" || type.starts_with("DIR");
  return is_folder ? Paths::kFolders : Paths::kNone;
}

// Subcommands come before their parents, so that the first match is the longest.
void ListLevels(const Command& command, const std::string& words, std::vector<Level>& levels) {
  static const Flag help = {.help = "Print the help"};
  static const Flag version = {.help = "Print the version"};
  Level level = {words, {{"--help", &help}}, {}, !command.subcommands.empty()};
  if (words == command.name) level.options.push_back({"--version", &version});
  for (const Flag& flag : command.flags) {
    if (!flag.names.starts_with("--")) {
      for (const char* value : flag.suggestions) level.next_words.emplace_back(value, "");
      continue;
    }
    std::istringstream names(flag.names);
    for (std::string name; std::getline(names, name, ',');) {
      level.options.push_back({name, &flag, PathsOf(flag.type)});
    }
  }
  for (const Command& subcommand : command.subcommands) {
    level.next_words.emplace_back(subcommand.name, subcommand.summary);
    ListLevels(subcommand, words + ' ' + subcommand.name, levels);
  }
  levels.push_back(std::move(level));
}

std::string Escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string QuoteCommands(const std::vector<Level>& levels, std::string_view separator) {
  std::vector<std::string> quoted(levels.size());
  std::ranges::transform(levels, quoted.begin(), QuoteForShell, &Level::words);
  return fmt::to_string(fmt::join(quoted, separator));
}

// macOS's bash 3.2 has no compopt, so there files are offered whenever nothing else is.
constexpr const char* kBash = R"(_deltafin() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command=deltafin words= paths= i
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$command ${{COMP_WORDS[i]}}" in
      {}) command+=" ${{COMP_WORDS[i]}}" ;;
    esac
  done
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  case "$command $previous" in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
  [[ $paths == files ]] || compopt +o default 2>/dev/null
  [[ $paths != folders ]] || compopt -o plusdirs 2>/dev/null
  return 0
}}
complete -o default -F _deltafin deltafin
)";

std::string WriteBash(const std::vector<Level>& levels) {
  std::string cases;
  for (const Level& level : levels) {
    std::vector<std::string> words;
    words.reserve(level.next_words.size() + level.options.size());
    for (const auto& [word, help] : level.next_words) words.push_back(word);
    for (const Option& option : level.options) {
      words.push_back(option.name);
      if (!option.takes_value()) continue;
      cases += fmt::format("    '{} {}') words='{}'{}{} ;;\n", level.words, option.name,
                           fmt::join(option.flag->suggestions, " "),
                           option.paths == Paths::kFiles ? " paths=files" : "",
                           option.paths == Paths::kFolders ? " paths=folders" : "");
    }
    cases += fmt::format("    '{} '*) words='{}' ;;\n", level.words, fmt::join(words, " "));
  }
  return fmt::format(kBash, QuoteCommands(levels, " | "), cases);
}

std::string SpecifyForZsh(const Option& option) {
  const Flag& flag = *option.flag;
  std::string head = fmt::format("{}{}{}[{}]", flag.repeats ? "*" : "", option.name,
                                 option.takes_value() ? "=" : "", Escape(flag.help, "\\[]:"));
  if (!option.takes_value()) return head;
  std::vector<std::string> actions;
  if (!flag.suggestions.empty())
    actions.push_back(fmt::format("compadd {}", fmt::join(flag.suggestions, " ")));
  if (option.paths == Paths::kFiles) actions.emplace_back("_files");
  if (option.paths == Paths::kFolders) actions.emplace_back("_files -/");
  return fmt::format("{}:{}:{}", head, Escape(flag.type, ":"),
                     actions.empty() ? " " : fmt::format("{{{}}}", fmt::join(actions, "; ")));
}

std::string WriteZsh(const std::vector<Level>& levels) {
  std::string script = "#compdef deltafin\n";
  for (const Level& level : levels) {
    std::string function = '_' + level.words;
    std::ranges::replace(function, ' ', '_');
    script += function + "() {\n  local -a deltafin_words=(\n";
    for (const auto& [word, help] : level.next_words) {
      script +=
          "    " + QuoteForShell(help.empty() ? word : fmt::format("{}:{}", word, help)) + '\n';
    }
    script += "  )\n  _arguments";
    for (const Option& option : level.options) {
      script += " \\\n    " + QuoteForShell(SpecifyForZsh(option));
    }
    if (!level.next_words.empty()) script += " \\\n    '1: :{_describe command deltafin_words}'";
    if (level.has_subcommands)
      script += fmt::format(" \\\n    '*:: :{{_call_function - {}_$words[1]}}'", function);
    script += "\n}\n";
  }
  // The file is either loaded from $fpath, as the function's body, or sourced.
  return script +
         "if [[ $funcstack[1] == _deltafin ]]; then _deltafin; else compdef _deltafin deltafin; "
         "fi\n";
}

constexpr const char* kFish = R"(function __deltafin_is
    set -l named deltafin
    for word in (commandline -opc)[2..-1]
        contains -- "$named $word" {}; and set named "$named $word"
    end
    test "$named" = "$argv"
end
complete -c deltafin -f
)";

std::string WriteFish(const std::vector<Level>& levels) {
  std::string script = fmt::format(kFish, QuoteCommands(levels, " "));
  for (const Level& level : levels) {
    const auto add = [&](const std::string& what, const std::string& help) {
      script += fmt::format("complete -c deltafin -n '__deltafin_is {}' {} -d '{}'\n", level.words,
                            what, Escape(help, "\\'"));
    };
    for (const auto& [word, help] : level.next_words) add("-a " + word, help);
    for (const Option& option : level.options) {
      std::string what = "-l " + option.name.substr(2);
      if (option.takes_value()) {
        what +=
            fmt::format(" {} -a '{}{}'", option.paths == Paths::kFiles ? "-rF" : "-x",
                        fmt::join(option.flag->suggestions, " "),
                        option.paths == Paths::kFolders ? " (__fish_complete_directories)" : "");
      }
      add(what, option.flag->help);
    }
  }
  return script;
}

using Writer = std::string (*)(const std::vector<Level>&);

Writer ParseShell(const std::string& text) {
  if (text == "bash") return WriteBash;
  if (text == "zsh") return WriteZsh;
  if (text == "fish") return WriteFish;
  Fail(ErrorKind::kUsage, "'{}' is not one of bash, zsh and fish", text);
}

struct CompletionArgs {
  const Command* root = nullptr;
  Writer write = nullptr;
};

int PrintCompletion(const CompletionArgs& args) {
  std::vector<Level> levels;
  ListLevels(*args.root, args.root->name, levels);
  PrintResult(args.write(levels));
  return 0;
}

}  // namespace

void AddCompletionCommand(Command& root) {
  auto [command, args] = AddCommand(root, "completion", "Print a shell's completion script",
                                    R"sh(eval "$(deltafin completion bash)")sh", PrintCompletion);
  args.root = &root;
  const Flags flags(command, "Options");
  flags.Add("shell", "SHELL", "bash, zsh or fish", args.write, ParseShell, {"bash", "zsh", "fish"})
      .Require();
}

}  // namespace deltafin::cli
