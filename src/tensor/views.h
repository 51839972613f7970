#pragma once

// Non-owning views of a back end's memory. Only the back end may follow their pointers.

#include <cstddef>

#include "tensor/matrix.h"

namespace deltafin {

class MemoryPool;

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

// A weight matrix in memory. Both planes meet the back end's Traits::weight_alignment.
struct WeightView {
  MatrixShape shape;
  const std::byte* values = nullptr;
  const std::byte* scales = nullptr;  // The side data, of which BF16 has none.
  const MemoryPool* pool = nullptr;   // Where the planes lie. Views of scratch memory have none.
};

// The alignment of buffers in VRAM, and the most that any back end may ask of weights.
inline constexpr size_t kDeviceAlignment = 256;

}  // namespace deltafin
