#include "plan/speeds.h"

#include <algorithm>

#include "base/fail.h"
#include "tensor/coding/coded_expert.h"

namespace deltafin::plan {
namespace {

// A GPU's dispatches for the indexer's norm and scores, and for the rounds of its choice.
constexpr double kIndexerCalls = 11;

[[noreturn]] void FailUnmeasured() {
  Fail(ErrorKind::kUsage,
       "the machine's rates were not measured for these weights' encoding; print them again "
       "with this --model and --spine");
}

double Interpolate(const ByRowCount& timed, const MatrixShape& weights, double rows) {
  double seconds_each = timed.back() * rows / kRowCounts.back();
  for (size_t i = kRowCounts.size() - 1; i > 0 && rows < kRowCounts[i]; --i) {
    const double way = (rows - kRowCounts[i - 1]) / (kRowCounts[i] - kRowCounts[i - 1]);
    seconds_each = timed[i - 1] + std::max(way, 0.0) * (timed[i] - timed[i - 1]);
  }
  return seconds_each * weights.rows * weights.cols;
}

// The positions that those rows see, in all.
double CountPairs(size_t position, size_t rows) { return rows * (position + (rows + 1) / 2.0); }

}  // namespace

double ProcessorSpeeds::Multiply(const MatrixShape& weights, double rows) const {
  const auto found = products.find(weights.encoding);
  if (found == products.end()) FailUnmeasured();
  return Interpolate(found->second, weights, rows);
}

double ProcessorSpeeds::RunExpert(const WeightLayout& expert, double rows) const {
  double seconds = 0;
  for (const WeightLayout::Matrix& matrix : expert.matrices) {
    if (expert.coded_bytes == 0) {
      seconds += Multiply(matrix.shape, rows);
    } else if (coded_experts) {
      seconds += Interpolate(*coded_experts, matrix.shape, rows);
    } else {
      FailUnmeasured();
    }
  }
  return seconds;
}

double ProcessorSpeeds::Attend(const MlaShape& shape, size_t position, size_t rows) const {
  const IndexerShape& indexer = shape.indexer;
  const size_t end = position + rows;
  const size_t first_sparse = shape.is_sparse() ? std::clamp(indexer.top_k, position, end) : end;
  const size_t sparse_rows = end - first_sparse;
  const double pairs = CountPairs(position, rows - sparse_rows) + sparse_rows * indexer.top_k;
  const double attending_s =
      pairs * shape.heads * (shape.cache_dim() + shape.latent_dim) / attention_macs_s;
  if (sparse_rows == 0) return attending_s;

  // A row has few multiply-adds for each byte of the keys, so alone it may be bound by the memory.
  const double scoring_s = CountPairs(first_sparse, sparse_rows) * indexer.heads *
                           indexer.head_dim / indexer_macs_s.value_or(attention_macs_s);
  const double key_bytes = indexer.head_dim * (shape.cache_type == CacheType::kBf16 ? 2 : 4);
  return attending_s + std::max(scoring_s, end * key_bytes / PeakBytesPerSecond()) +
         kIndexerCalls * call_s;
}

double ProcessorSpeeds::PeakMacsPerSecond() const {
  double best = 0;
  for (const auto& [encoding, seconds] : products)
    best = std::max(best, kRowCounts.back() / seconds.back());
  return best;
}

double ProcessorSpeeds::PeakBytesPerSecond() const {
  double best = 0;
  for (const auto& [encoding, seconds] : products)
    best = std::max(best, BytesPerWeight(encoding) / seconds.front());
  return best;
}

double BytesPerWeight(Encoding encoding) {
  constexpr size_t kWideRow = 8192;
  return static_cast<double>(MatrixShape{encoding, 1, kWideRow}.bytes()) / kWideRow;
}

double BytesPerCodedWeight() {
  constexpr size_t kManyGroups = size_t{1} << 20;
  return static_cast<double>(TypicalCodedBytes(kManyGroups)) / (kManyGroups * kMxfp4Group);
}

}  // namespace deltafin::plan
