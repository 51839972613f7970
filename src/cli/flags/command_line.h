#pragma once

// These functions add groups of commands to the root, in the order of the help.

#include <string>

#include "cli/flags/flags.h"

namespace deltafin::cli {

void AddPromptCommands(Command& root);
void AddStoreCommands(Command& root);
// `line` is the whole command line, quoted for a shell.
void AddMeasureCommands(Command& root, const std::string& line);

}  // namespace deltafin::cli
