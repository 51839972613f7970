#pragma once

// Apart from error.h because nvcc cannot compile fmt.

#include <fmt/format.h>

#include "base/error.h"

namespace deltafin {

template <typename... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(kind, fmt::vformat(message, fmt::make_format_args(args...)));
}

}  // namespace deltafin
