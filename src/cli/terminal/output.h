#pragma once

#include <string_view>

namespace deltafin::cli {

// Writes to stdout at once. Throws kIo.
void PrintResult(std::string_view text);

}  // namespace deltafin::cli
