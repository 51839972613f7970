#pragma once

#include "cli/commands/commands.h"

namespace deltafin::cli {

// The request that the prompt flags describe, reading the file or stdin that they name.
text::ChatRequest ReadRequest(const PromptArgs& args);

// Returns the image as a data URL. Throws, naming the file, if it is no readable image.
std::string ReadImageFile(const std::filesystem::path& path);

}  // namespace deltafin::cli
