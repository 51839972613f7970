#pragma once

#include <algorithm>
#include <cstddef>

#include "compute/cpu/side_data.h"
#include "tensor/views.h"

namespace deltafin::cpu {

// Consecutive weight rows, and the output column at which their products start.
struct Panel {
  const WeightView& weights;
  size_t first_row = 0;
  size_t rows = 0;
  size_t out_column = 0;
  std::byte* patches = nullptr;  // Scratch for TileWork::patches.
  bool has_many_escapes = false;

  Panel Part(size_t row, size_t most_rows) const {
    return {weights,          first_row + row, std::min(most_rows, rows - row),
            out_column + row, patches,         has_many_escapes};
  }

  size_t row_groups() const { return weights.shape.cols / kWidthStep; }
  // Where the block after the one that ends at `end` starts: in this panel or in the next.
  size_t GroupAfter(size_t end) const {
    return end < row_groups() ? first_row * row_groups() + end : (first_row + rows) * row_groups();
  }

  // Whether to patch every group. Changing loops for each group with an escape would halve the
  // speed of K3's shared experts, hence the threshold of one escape in 1,536 weights.
  bool HasManyEscapes() const {
    constexpr size_t kWeightsPerEscape = 1536;
    size_t escapes = 0;
    for (size_t row = 0; row < rows; ++row) {
      escapes += PackedRowCursor(weights, first_row + row).escapes_left();
    }
    return escapes * kWeightsPerEscape > rows * weights.shape.cols;
  }

  void Write(size_t row, float sum, float* out) const {
    const bool is_scaled = weights.shape.encoding == Encoding::kInt8;
    out[out_column + row] = is_scaled ? sum * Int8Scale(weights, first_row + row) : sum;
  }
};

}  // namespace deltafin::cpu
