#pragma once

#include <cstdint>

namespace deltafin {

using TokenId = int32_t;

}  // namespace deltafin
