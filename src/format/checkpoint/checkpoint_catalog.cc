// Reading a checkpoint's weights in place.

#include <algorithm>

#include "format/checkpoint/checkpoint.h"

namespace deltafin {
namespace {

class CheckpointLocator final : public Locator {
 public:
  explicit CheckpointLocator(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {}

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                       size_t piece_bytes) const override {
    const std::vector<size_t> cuts = CutRows(matrix, piece_bytes);
    std::vector<StoredRows> pieces;
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      const MatrixShape shape = {Encoding::kBf16, cuts[i + 1] - cuts[i], matrix.shape[1]};
      StoredValues rows = LocateValues(matrix.id, cuts[i] * shape.cols, shape.rows * shape.cols);
      pieces.push_back(
          {cuts[i], {std::move(rows.reads), {{{shape, rows.offset}}, rows.buffer_bytes}}});
    }
    return pieces;
  }

  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    const auto& [whole, is_f32] = checkpoint_.spine.at(id);
    const size_t value_bytes = is_f32 ? 4 : 2;
    const io::Extent part = {whole.file, whole.offset + first * value_bytes, count * value_bytes};
    io::ReadPlan plan = io::PlanReads({&part, 1});
    return {std::move(plan.reads), plan.buffer_bytes, plan.offsets[0], is_f32};
  }

  StoredWeights LocateExpert(size_t expert_number) const override {
    io::ReadPlan plan = io::PlanReads(checkpoint_.ExpertExtents(expert_number));
    plan.offsets.resize(2 * kExpertMatrices);
    StoredWeights stored = {std::move(plan.reads), {.bytes = plan.buffer_bytes}};
    const auto shapes = ExpertShapes(checkpoint_.config, checkpoint_.expert_encoding);
    for (size_t i = 0; i < kExpertMatrices; ++i) {
      stored.layout.matrices.push_back(
          {shapes[i], plan.offsets[i], plan.offsets[kExpertMatrices + i]});
    }
    return stored;
  }

  size_t LargestExpertBytes() const override {
    size_t largest = 0;
    for (size_t number = 0; number < checkpoint_.config.expert_count(); ++number) {
      largest = std::max(largest, io::PlanReads(checkpoint_.ExpertExtents(number)).buffer_bytes);
    }
    return largest;
  }

 private:
  Checkpoint checkpoint_;
};

}  // namespace

std::vector<io::Extent> Checkpoint::ExpertExtents(size_t expert_number) const {
  std::vector<io::Extent> extents;
  for (const bool is_scales : {false, true}) {
    if (is_scales && expert_encoding == Encoding::kBf16) break;
    for (size_t matrix = 0; matrix < kExpertMatrices; ++matrix) {
      extents.push_back(expert_extents[ExtentIndex(expert_number, matrix, is_scales)]);
    }
  }
  return extents;
}

std::vector<std::string> Checkpoint::ShardNames(const std::filesystem::path& folder) const {
  std::vector<std::string> names;
  names.reserve(table.files.size());
  for (const io::FileTable::Entry& shard : table.files) {
    names.push_back(shard.path.lexically_relative(folder).lexically_normal().string());
  }
  return names;
}

Catalog OpenCheckpoint(const std::filesystem::path& folder) {
  const auto start = std::chrono::system_clock::now().time_since_epoch();
  Checkpoint checkpoint = ReadCheckpoint(folder);
  Provenance provenance = ReadCheckpointProvenance(folder, checkpoint.ShardNames(folder));
  // The watch began after the headers were read, so it cannot vouch for any that were just written.
  if (provenance.watch.HasChangeAfter(start)) checkpoint = ReadCheckpoint(folder);
  Catalog catalog = {checkpoint.config, checkpoint.table, checkpoint.expert_encoding,
                     checkpoint.identity, std::move(provenance)};
  catalog.locator = std::make_shared<CheckpointLocator>(std::move(checkpoint));
  return catalog;
}

}  // namespace deltafin
