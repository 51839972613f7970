#pragma once

// These functions add groups of commands to the root, in the order of the help.

#include <string>

#include "cli/flags/flags.h"

namespace deltafin::cli {

void AddPromptCommands(Command& root);
void AddStoreCommands(Command& root);
// `line` is the whole command line, quoted for a shell.
void AddMeasureCommands(Command& root, const std::string& line);
// Adds the command that prints a shell's completion script for all that `root` then holds.
void AddCompletionCommand(Command& root);

}  // namespace deltafin::cli
