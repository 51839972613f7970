#pragma once

#include "cli/flags/flags.h"

namespace deltafin::cli {

// Adds the command that prints a shell's completion script for all that `root` then holds.
void AddCompletionCommand(Command& root);

}  // namespace deltafin::cli
