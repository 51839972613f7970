// The only file that includes CLI11, which is slow to compile.

#include "cli/flags/flags.h"

#include <CLI/CLI.hpp>

#include "base/fail.h"
#include "cli/terminal/output.h"

namespace deltafin::cli {
namespace {

CLI::Option* AddOption(CLI::App& app, const Flag& flag) {
  if (flag.is_on != nullptr) return app.add_flag(flag.names, *flag.is_on, std::string(flag.help));
  const auto take = [&flag](const std::string& text) {
    try {
      flag.take(text);
    } catch (const Error& error) {
      Fail(error.kind(), "{}: {}", flag.names, error.what());
    }
  };
  CLI::Option* option =
      flag.repeats
          ? app.add_option(flag.names, CLI::callback_t(), flag.help)->each(take)->take_all()
          : app.add_option_function<std::string>(flag.names, take, flag.help);
#if CLI11_VERSION_MAJOR * 100 + CLI11_VERSION_MINOR >= 206
  option->callback_priority(CLI::CallbackPriority::FirstPreHelp);  // Check values before --help.
#endif
  return option->type_name(flag.type);
}

void RequireAtMostOne(const std::vector<const CLI::Option*>& alternatives) {
  std::vector<std::string> given;
  for (const CLI::Option* option : alternatives) {
    if (option->count() > 0) given.push_back(option->get_name());
  }
  if (given.size() > 1)
    Fail(ErrorKind::kUsage, "give either {} or {}, not both", given[0], given[1]);
}

void AddOptions(CLI::App& app, const Command& command) {
  std::vector<const CLI::Option*> alternatives;
  for (const Flag& flag : command.flags) {
    const CLI::Option* option =
        AddOption(app, flag)->group(flag.heading)->required(flag.is_required);
    if (flag.is_alternative) alternatives.push_back(option);
  }
  if (!alternatives.empty())
    app.parse_complete_callback([alternatives] { RequireAtMostOne(alternatives); });
}

void Declare(CLI::App& app, const Command& command, Action& chosen) {
  AddOptions(app, command);
  if (command.action) app.callback([&] { chosen = command.action; });
  for (const Command& subcommand : command.subcommands) {
    CLI::App& child = *app.add_subcommand(subcommand.name, subcommand.summary);
    if (!subcommand.action) child.require_subcommand(1);
    Declare(child, subcommand, chosen);
  }
}

std::string FindExample(const CLI::App& app, const Command& command) {
  for (const Command& subcommand : command.subcommands) {
    if (app.got_subcommand(subcommand.name))
      return FindExample(*app.get_subcommand(subcommand.name), subcommand);
  }
  return command.example;
}

// The example is not CLI11's footer, which newer versions wrap, so that it could not be pasted.
std::string FormatHelp(const CLI::App& app, const Command& root) {
  std::string help = app.help();
  help.erase(help.find_last_not_of('\n') + 1);
  return fmt::format("{}\n\nExample:\n  {}\n", help, FindExample(app, root));
}

Action Printing(const std::string& text) {
  return [text] {
    PrintResult(text);
    return 0;
  };
}

}  // namespace

Flag& Flags::AddSwitch(const char* names, const char* help, bool& target) const {
  Flag& flag = Append(names, "", help);
  flag.is_on = &target;
  return flag;
}

Flag& Flags::Append(const char* names, const char* type, const char* help) const {
  command_.flags.push_back({names, type, help, heading_});
  return command_.flags.back();
}

Action ParseCommand(const Command& root, const std::string& version, int argc,
                    const char* const* argv) {
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", root.name + " " + version);
  app.require_subcommand(0, 1);
  Action chosen;
  Declare(app, root, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& call) {
    return Printing(std::string(call.what()) + "\n");
  } catch (const CLI::CallForHelp&) {
    return Printing(FormatHelp(app, root));
  } catch (const CLI::ParseError& error) {
    std::string command = root.name;
    for (auto given = app.get_subcommands(); !given.empty(); given = given[0]->get_subcommands()) {
      command += " " + given[0]->get_name();
    }
    Fail(ErrorKind::kUsage, "{}; see {} --help", error.what(), command);
  }
  if (!chosen) Fail(ErrorKind::kUsage, "name a command\n\n{}", FormatHelp(app, root));
  return chosen;
}

void ParseFlags(const Command& command, const std::string& line, const std::string& before,
                const std::string& after) {
  CLI::App app;
  app.set_help_flag();
  AddOptions(app, command);
  try {
    app.parse(line);
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, "{}{}{}", before, error.what(), after);
  }
}

}  // namespace deltafin::cli
