#pragma once

#include "cli/flags/flags.h"

namespace deltafin::cli {

// Makes the command and its subcommands refuse to start if an output would harm a model, an input
// or another output. A flag of type F is an input unless it is marked as an output.
void GuardOutputsOf(Command& command);

}  // namespace deltafin::cli
