#pragma once

// Non-owning views of a back end's memory. Only the back end may follow their pointers.

#include <cstddef>

#include "tensor/matrix.h"

namespace deltafin {

// F32 activations, one row for each token.
struct Rows {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = 0;  // Values from one row to the next.

  static Rows Dense(float* data, size_t count, size_t width) { return {data, count, width, width}; }

  float* row(size_t index) const { return data + index * stride; }
  Rows Slice(size_t first, size_t rows) const { return {row(first), rows, width, stride}; }
  Rows Columns(size_t first, size_t columns) const {
    return {data + first, count, columns, stride};
  }
};

// In host memory the pointers have the alignment of the file, which may be none. In a separate
// device memory they are aligned to kDeviceAlignment.
struct WeightView {
  MatrixShape shape;
  const std::byte* values = nullptr;
  const std::byte* scales = nullptr;  // The side data, of which BF16 has none.
};

inline constexpr size_t kDeviceAlignment = 256;

}  // namespace deltafin
