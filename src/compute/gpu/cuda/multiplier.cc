#include "compute/gpu/cuda/multiplier.h"

#include <algorithm>

#include "base/error.h"

namespace deltafin::cuda {
namespace {

// Small enough that three products for each row still fit the staging ring.
constexpr size_t kMostBatchRows = 2048;
static_assert(3 * kMostBatchRows * sizeof(Product) <= StagingRing::kSegmentBytes);

size_t TokenTileFor(size_t tokens) { return *std::ranges::lower_bound(kTokenTiles, tokens); }

}  // namespace

size_t Multiplier::BatchRows(size_t row_bytes) const {
  const size_t rows = std::min(scratch_.size() / row_bytes, kMostBatchRows);
  DELTAFIN_ASSERT(rows > 0);
  return rows > kTokenTiles.back() ? RoundDown(rows, kTokenTiles.back()) : rows;
}

void Multiplier::MatMul(const WeightView& weights, const HeadSlices& heads, Rows x, Rows out) {
  DELTAFIN_ASSERT(x.width == heads.count * weights.shape.cols);
  const size_t outputs = out.width / heads.count;
  const size_t batch = BatchRows(TermBytes(x.width));
  for (size_t first = 0; first < x.count; first += batch) {
    const size_t rows = std::min(batch, x.count - first);
    products_.clear();
    for (size_t head = 0; head < heads.count; ++head) {
      products_.push_back({.values = weights.values,
                           .scales = weights.scales,
                           .terms = scratch_.data() + TermBytes(head * weights.shape.cols),
                           .out = out.row(first) + head * outputs,
                           .tokens = rows,
                           .first_row = heads.first_row + head * heads.row_step});
    }
    ProductSet set = {.shape = weights.shape,
                      .rows = outputs,
                      .terms_stride_bytes = TermBytes(x.width),
                      .out_stride = out.stride,
                      .most_tokens = rows,
                      .count = heads.count,
                      .only = products_.front()};
    if (heads.count > 1) {
      set.list = ring_.Stage<Product>(products_);
      ring_.Send();
    }
    SplitRows(stream_.Use(), weights.shape.encoding, x.Slice(first, rows), scratch_.data());
    Multiply(stream_.Use(), set);
  }
}

void Multiplier::RunExperts(const Activation& activation, std::span<const ExpertJob> jobs,
                            size_t top_k, Rows x, Rows out) {
  if (jobs.empty()) return;
  const size_t hidden = jobs.front().gate.shape.rows;
  const size_t batch = BatchRows(2 * hidden * sizeof(float) + TermBytes(std::max(x.width, hidden)));
  choices_.clear();
  tiles_.clear();
  for (const ExpertJob& job : jobs) {
    for (std::span<const uint32_t> left = job.choices; !left.empty();) {
      const size_t count = std::min({left.size(), kTokenTiles.back(), batch});
      if (choices_.size() + count > batch) RunTiles(activation, top_k, x, out);
      tiles_.push_back({&job, choices_.size(), count});
      choices_.insert(choices_.end(), left.begin(), left.begin() + count);
      left = left.subspan(count);
    }
  }
  if (!tiles_.empty()) RunTiles(activation, top_k, x, out);
}

// The scratch memory holds each choice's gate and up values, and then the terms of its input, which
// those of its hidden layer later replace.
void Multiplier::RunTiles(const Activation& activation, size_t top_k, Rows x, Rows out) {
  const MatrixShape gate_shape = tiles_.front().job->gate.shape;
  const MatrixShape down_shape = tiles_.front().job->down.shape;
  DELTAFIN_ASSERT(tiles_.front().job->up.shape.encoding == gate_shape.encoding);
  const size_t hidden = gate_shape.rows;
  const Rows both =
      Rows::Dense(reinterpret_cast<float*>(scratch_.data()), choices_.size(), 2 * hidden);
  const Rows gate = both.Columns(0, hidden);
  const Rows up = both.Columns(hidden, hidden);
  auto* terms = reinterpret_cast<std::byte*>(both.row(both.count));

  std::ranges::sort(tiles_, {}, &Tile::count);
  const uint32_t* choices = ring_.Stage<uint32_t>(choices_);
  products_.clear();
  for (const auto& [job, first, count] : tiles_) {
    const std::byte* input = terms + first * TermBytes(x.width);
    products_.push_back(
        {job->gate.values, job->gate.scales, input, gate.row(first), nullptr, count});
    products_.push_back({job->up.values, job->up.scales, input, up.row(first), nullptr, count});
  }
  for (const auto& [job, first, count] : tiles_) {
    products_.push_back({job->down.values, job->down.scales, terms + first * TermBytes(hidden),
                         out.data, choices + first, count});
  }
  const Product* list = ring_.Stage<Product>(products_);
  ring_.Send();

  SplitChosenRows(stream_.Use(), gate_shape.encoding, x, choices, choices_.size(), top_k, terms);
  MultiplyTiles({.shape = gate_shape,
                 .terms_stride_bytes = TermBytes(x.width),
                 .out_stride = both.stride,
                 .list = list},
                2);
  SplitActivated(stream_.Use(), down_shape.encoding, activation, gate, up, terms);
  MultiplyTiles({.shape = down_shape,
                 .terms_stride_bytes = TermBytes(hidden),
                 .out_stride = out.stride,
                 .list = list + 2 * tiles_.size()},
                1);
  choices_.clear();
  tiles_.clear();
}

// One launch for each token tile that the sorted pieces need.
void Multiplier::MultiplyTiles(ProductSet set, size_t products_per_tile) {
  for (auto begin = tiles_.begin(); begin != tiles_.end();) {
    const auto end =
        std::ranges::upper_bound(begin, tiles_.end(), TokenTileFor(begin->count), {}, &Tile::count);
    set.most_tokens = (end - 1)->count;
    set.count = (end - begin) * products_per_tile;
    Multiply(stream_.Use(), set);
    set.list += set.count;
    begin = end;
  }
}

}  // namespace deltafin::cuda
