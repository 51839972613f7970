#pragma once

#include "cli/commands/commands.h"

namespace deltafin::cli {

// The request that the prompt flags describe, reading the file or stdin that they name.
text::ChatRequest ReadRequest(const PromptArgs& args);

// As a data URL. Throws, naming the file, if it is no image that can be read.
std::string ReadImageFile(const std::filesystem::path& path);

}  // namespace deltafin::cli
