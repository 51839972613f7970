#pragma once

#include <cstddef>

namespace deltafin {

// How a weight matrix is stored. Both forms are row-major, as in the checkpoint.
enum class Encoding {
  kBf16,
  // Two E2M1 codes a byte, the even column in the low nibble, and a separate byte for each group of
  // 32 columns that scales it by 2^(byte - 127).
  kMxfp4,
};

inline constexpr size_t kMxfp4Group = 32;

// Every width that arithmetic runs along is a multiple of this.
inline constexpr size_t kWidthStep = 32;

struct MatrixShape {
  Encoding encoding = Encoding::kBf16;
  size_t rows = 0;  // Outputs: any number.
  size_t cols = 0;  // Inputs: a multiple of kWidthStep.

  size_t row_bytes() const { return encoding == Encoding::kBf16 ? cols * 2 : cols / 2; }
  size_t value_bytes() const { return rows * row_bytes(); }
  size_t scale_bytes() const { return encoding == Encoding::kBf16 ? 0 : rows * cols / kMxfp4Group; }
};

}  // namespace deltafin
