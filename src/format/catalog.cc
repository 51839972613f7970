#include "format/catalog.h"

namespace deltafin {

size_t StoredWeights::stored_bytes() const {
  if (layout.coded_bytes > 0) return layout.coded_bytes;
  size_t bytes = packed_scales.value_or(0);
  for (const WeightLayout::Matrix& matrix : layout.matrices) {
    bytes += matrix.shape.value_bytes() + (packed_scales ? 0 : matrix.shape.scale_bytes());
  }
  return bytes;
}

void ValueBatch::Add(const StoredValues& values) {
  for (const io::BlockRead& read : values.reads)
    reads.emplace_back(read).buffer_offset += buffer_bytes;
  members.push_back({buffer_bytes + values.offset, values.is_f32});
  buffer_bytes += values.buffer_bytes;
}

std::vector<size_t> CutRows(const TensorSpec& matrix, size_t piece_bytes) {
  const MatrixShape shape = {Encoding::kBf16, matrix.shape[0], matrix.shape[1]};
  // Attention reads its expansion by head, and twice.
  const size_t pieces =
      matrix.id.role == Role::kExpansion ? 1 : DivideUp(shape.value_bytes(), piece_bytes);
  const size_t step = RoundUp(DivideUp(shape.rows, pieces), kWidthStep);
  std::vector<size_t> cuts;
  for (size_t first = 0; first < shape.rows; first += step) cuts.push_back(first);
  cuts.push_back(shape.rows);
  return cuts;
}

}  // namespace deltafin
