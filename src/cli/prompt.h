#pragma once

#include "cli/commands.h"

namespace deltafin {

// The request that the prompt flags describe, reading the file or stdin that they name.
ChatRequest ReadRequest(const PromptArgs& args);

}  // namespace deltafin
