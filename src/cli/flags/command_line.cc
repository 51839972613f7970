#include "cli/flags/command_line.h"

#include "base/strings.h"
#include "base/system/keep_awake.h"
#include "cli/commands/commands.h"
#include "cli/files/output_guard.h"

namespace deltafin::cli {
namespace {

void KeepAwakeDuring(Command& command) {
  for (Command& subcommand : command.subcommands) KeepAwakeDuring(subcommand);
  // A chat may be left at its prompt all night.
  if (!command.action || command.name == "chat") return;
  command.action = [action = command.action] {
    const KeepAwake awake;
    return action();
  };
}

}  // namespace

Action ParseCommandLine(int argc, const char* const* argv) {
  const auto root = std::make_shared<Command>(Command{
      "deltafin", "Deltafin runs the full Kimi K3, exactly, by streaming its experts from disk.",
      R"(deltafin run --model mini --prompt "The capital of France is")"});
  std::string line = root->name;
  for (int i = 1; i < argc; ++i) line += ' ' + QuoteForShell(argv[i]);
  AddPromptCommands(*root);
  AddStoreCommands(*root);
  AddMeasureCommands(*root, line);
  KeepAwakeDuring(*root);
  AddCompletionCommand(*root);
  GuardOutputsOf(*root);
  // The action may look at the commands, so it keeps them.
  return [root, action = ParseCommand(*root, DELTAFIN_VERSION, argc, argv)] { return action(); };
}

}  // namespace deltafin::cli
