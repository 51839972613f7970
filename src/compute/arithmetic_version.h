#pragma once

namespace deltafin {

// Raise it with any change to the kernels or the layers that changes a bit of their results.
inline constexpr int kArithmeticVersion = 2;

}  // namespace deltafin
