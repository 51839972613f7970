#pragma once

// Throws an Error with a formatted message. It is not in error.h because nvcc cannot compile fmt.

#include <fmt/format.h>

#include <utility>

#include "base/error.h"

namespace deltafin {

template <typename... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(kind, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace deltafin
