#include "format/catalog.h"

#include <algorithm>

namespace deltafin {

StoredWeights Catalog::LocateRows(const TensorSpec& matrix, size_t first_row, size_t rows) const {
  const MatrixShape shape = {Encoding::kBf16, rows, matrix.shape[1]};
  const Extent& whole = spine.at(matrix.id).extent;
  const Extent part = {whole.file, whole.offset + first_row * shape.row_bytes(),
                       shape.value_bytes()};
  ReadPlan plan = PlanReads({&part, 1});
  return {std::move(plan.reads), {{{shape, plan.offsets[0]}}, plan.image_bytes}};
}

StoredWeights Catalog::LocateExpert(size_t expert_number) const {
  const bool scaled = expert_encoding == Encoding::kMxfp4;
  std::vector<Extent> extents;
  extents.reserve(2 * kExpertMatrices);
  for (size_t matrix = 0; matrix < kExpertMatrices; ++matrix) {
    extents.push_back(expert_extents[ExtentIndex(expert_number, matrix, false)]);
    if (scaled) extents.push_back(expert_extents[ExtentIndex(expert_number, matrix, true)]);
  }
  ReadPlan plan = PlanReads(extents);

  StoredWeights stored = {std::move(plan.reads), {.bytes = plan.image_bytes}};
  auto offset = plan.offsets.begin();
  for (const MatrixShape& shape : ExpertShapes(config, expert_encoding)) {
    const size_t values = *offset++;
    stored.image.matrices.push_back({shape, values, scaled ? *offset++ : 0});
  }
  return stored;
}

size_t Catalog::LargestExpertImage() const {
  size_t largest = 0;
  for (size_t number = 0; number < expert_count(); ++number) {
    largest = std::max(largest, LocateExpert(number).image.bytes);
  }
  return largest;
}

}  // namespace deltafin
