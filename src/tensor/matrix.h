#pragma once

#include <cstddef>
#include <cstdint>

namespace deltafin {

// How a weight matrix is stored: a row-major plane of values, and a plane of side data that is
// called its scales. docs/internals/formats.md has the layouts that are not the checkpoint's.
enum class Encoding {
  kBf16,
  // Two E2M1 codes a byte, the even column in the low nibble, and a separate byte for each group of
  // 32 columns that scales it by 2^(byte - 127).
  kMxfp4,
  // BF16 in 12 bits, without loss. The side data is a PackedRow for each row, and then the escapes.
  kPacked,
  // A signed byte for each weight, and an F32 for each row that multiplies them. Lossy.
  kInt8,
};

inline constexpr size_t kMxfp4Group = 32;

// Every width that arithmetic runs along is a multiple of this.
inline constexpr size_t kWidthStep = 32;

// A packed group of kWidthStep weights is 24 words of 16 bits:
//   word k, for k < 16      the low bytes of columns k (in its low byte) and 16 + k
//   word 16 + k, for k < 8  the codes of columns k (in its low nibble), 8 + k, 16 + k and 24 + k
// A code stands for the high byte (code & 8) << 4 | (base + (code & 7)). A weight with any other
// high byte has code 0 and an escape.
inline constexpr size_t kPackedGroupBytes = 48;
inline constexpr size_t kPackedCodesOffset = 32;
inline constexpr unsigned kHighestPackedBase = 120;

struct PackedRow {
  uint32_t first_escape;  // An index into the matrix's escapes, which go by row and then by column.
  uint32_t base : 8;
  uint32_t escapes : 24;
};

struct PackedEscape {
  uint32_t high_byte : 8;
  uint32_t column : 24;
};

static_assert(sizeof(PackedRow) == 8 && sizeof(PackedEscape) == 4);

struct MatrixShape {
  Encoding encoding = Encoding::kBf16;
  size_t rows = 0;     // Outputs: any number.
  size_t cols = 0;     // Inputs: a multiple of kWidthStep.
  size_t escapes = 0;  // How many a packed matrix has room for.

  size_t row_bytes() const {
    switch (encoding) {
      case Encoding::kBf16:
        return cols * 2;
      case Encoding::kMxfp4:
        return cols / 2;
      case Encoding::kPacked:
        return cols / kWidthStep * kPackedGroupBytes;
      case Encoding::kInt8:
        return cols;
    }
    return 0;
  }

  size_t value_bytes() const { return rows * row_bytes(); }

  size_t scale_bytes() const {
    switch (encoding) {
      case Encoding::kBf16:
        return 0;
      case Encoding::kMxfp4:
        return rows * cols / kMxfp4Group;
      case Encoding::kPacked:
        return rows * sizeof(PackedRow) + escapes * sizeof(PackedEscape);
      case Encoding::kInt8:
        return rows * sizeof(float);
    }
    return 0;
  }

  size_t bytes() const { return value_bytes() + scale_bytes(); }
};

}  // namespace deltafin
