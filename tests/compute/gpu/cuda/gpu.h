#pragma once

#include "support/backends.h"

namespace deltafin {

inline constexpr int kTestDevice = 0;

TestBackend Gpu();

}  // namespace deltafin
