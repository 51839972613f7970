// Products with many inputs. A block of a strip of weight rows is reordered by chain, and its
// chains then run one after another, each as an ordinary tiled product.
//
// A cache line of weights has columns of every chain, so the work is blocked by columns, and the
// chains' sums wait in scratch memory between blocks. A few strips share each block of the inputs
// while it is in the second-level cache.

#if defined(DELTAFIN_COMPUTE_CPU_REORDERED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_REORDERED_INL_H_
#undef DELTAFIN_COMPUTE_CPU_REORDERED_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_REORDERED_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

#include "base/error.h"
#include "base/sizes.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/outer_tiles-inl.h"
#include "compute/cpu/panel.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// The most inputs and weight rows that are worked on together.
constexpr size_t kMostSharedInputs = 96;
constexpr size_t kMostSharedRows = 4 * kPanelRows;

// The spare line keeps the chains of a group out of each other's cache sets.
constexpr size_t kChainBytes = kBlockGroups * kStripRows * sizeof(uint32_t) + kCacheLineBytes;
static_assert(kDotChains * kChainBytes <= kReorderedValues * sizeof(float));
static_assert(kPanelRows % kStripRows == 0 && kRowsPackedTogether % kOuterInputs == 0);

// The groups in each block of a row but the last, which is hardly shorter.
inline size_t EvenBlockGroups(size_t row_groups) {
  return DivideUp(row_groups, DivideUp(row_groups, kBlockGroups));
}

// A tile of inputs is a series of blocks, each [kDotChains, groups, rows of the tile, 2].
inline void PackByChains(const float* const* x, size_t column, const PackedRows& tile) {
  const size_t block_width = EvenBlockGroups(tile.width / kWidthStep) * kWidthStep;
  const float* rows[kOuterInputs] = {};
  const size_t count = tile.count;
  for (size_t i = 0; i < count; ++i) rows[i] = x[i] + column;
  float* to = tile.data;
  for (size_t block = 0; block < tile.width; block += block_width) {
    const size_t groups = std::min(block_width, tile.width - block) / kWidthStep;
    // The writes go in order, since other cores still hold these lines and must give each up.
    for (size_t chain = 0; chain < kDotChains; ++chain) {
      for (size_t group = 0; group < groups; ++group) {
        const size_t from = block + group * kWidthStep + 2 * chain;
        DELTAFIN_UNROLL
        for (size_t i = 0; i < kOuterInputs; ++i) {
          if (i < count) std::memcpy(to + 2 * i, rows[i] + from, 2 * sizeof(float));
        }
        to += 2 * count;
      }
    }
  }
}

// Some groups of the rows of a strip.
struct StripBlock {
  size_t first_row = 0;  // In the weights.
  size_t rows = 0;
  size_t first_group = 0;
  size_t groups = 0;
};

// Writes a block as kDotChains runs of [groups, kStripRows] pairs of BF16. A strip that lacks rows
// repeats its last. Packed blocks must come in rising order.
template <typename Group>
HWY_NOINLINE void Reorder(const WeightView& weights, const StripBlock& block,
                          PackedRowCursor* cursors, std::byte* to) {
  const size_t row_groups = weights.shape.cols / kWidthStep;
  const std::byte* const values = weights.values;
  const std::byte* const scales = weights.scales;
  const size_t count = block.groups;
  for (size_t first = 0; first < kStripRows; first += kLanes) {
    size_t starts[kLanes];
    unsigned bases[kLanes];
    for (size_t i = 0; i < kLanes; ++i) {
      const size_t row = std::min(first + i, block.rows - 1);
      starts[i] = (block.first_row + row) * row_groups + block.first_group;
      if constexpr (std::is_same_v<Group, PackedGroup>) bases[i] = cursors[row].base();
    }
    for (size_t index = 0; index < count; ++index) {
      Words squares[kChainVectors][kLanes];
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kLanes; ++i) {
        Group group;
        if constexpr (std::is_same_v<Group, PackedGroup>) group.SetBase(bases[i]);
        group.Load(values + (starts[i] + index) * Group::kValueBytes,
                   scales + (starts[i] + index) * Group::kScaleBytes);
        DELTAFIN_UNROLL
        for (size_t vector = 0; vector < kChainVectors; ++vector) {
          squares[vector][i] = group.Pairs(vector);
        }
      }
      std::byte* const at = to + (index * kStripRows + first) * sizeof(uint32_t);
      DELTAFIN_UNROLL
      for (size_t vector = 0; vector < kChainVectors; ++vector) {
        Transpose(squares[vector]);
        DELTAFIN_UNROLL
        for (size_t i = 0; i < kLanes; ++i) {
          StoreWords(squares[vector][i], at + Group::Chain(vector, i) * kChainBytes);
        }
      }
    }
  }
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    for (size_t row = 0; row < block.rows; ++row) {
      cursors[row].TakeEscapes(block.first_group, count, [&](size_t column, unsigned high_byte) {
        const size_t pair = column / kWidthStep * kStripRows + row;
        to[column % kWidthStep / 2 * kChainBytes + pair * sizeof(uint32_t) + column % 2 * 2 + 1] =
            static_cast<std::byte>(high_byte);
      });
    }
  }
}

// Deals the weights of the next block out to the tiles of this one, to be fetched at an even pace.
class WeightFetches {
 public:
  WeightFetches(const WeightView& weights, const StripBlock& next, size_t tiles, size_t steps)
      : weights_(weights),
        next_(next),
        group_bytes_(weights.shape.row_bytes() * kWidthStep / weights.shape.cols),
        tiles_per_row_(std::max<size_t>(tiles / kStripRows, 1)),
        steps_(steps),
        // A row that starts within a line ends in one more.
        step_(std::min(kCacheLineBytes, DivideUp(next.groups * group_bytes_ + kCacheLineBytes,
                                                 tiles_per_row_ * steps))),
        fetch_{reinterpret_cast<uintptr_t>(weights.values)} {}

  HWY_INLINE Fetch Next() {
    if (tiles_left_ > 0) {
      --tiles_left_;
      fetch_.address += steps_ * step_;
    } else if (row_ < next_.rows) {
      tiles_left_ = tiles_per_row_ - 1;
      const size_t group =
          (next_.first_row + row_++) * (weights_.shape.cols / kWidthStep) + next_.first_group;
      fetch_ = {reinterpret_cast<uintptr_t>(weights_.values) + group * group_bytes_, step_};
      if (weights_.shape.encoding == Encoding::kMxfp4) {
        const uintptr_t scales = reinterpret_cast<uintptr_t>(weights_.scales) + group;
        Prefetch<CacheLevel::kSecond>(scales);
        Prefetch<CacheLevel::kSecond>(scales + next_.groups - 1);
      }
    } else {
      fetch_.step = 0;
    }
    return fetch_;
  }

 private:
  const WeightView& weights_;
  StripBlock next_;
  size_t group_bytes_;
  size_t tiles_per_row_;
  size_t steps_;
  size_t step_;
  Fetch fetch_;
  size_t row_ = 0;
  size_t tiles_left_ = 0;
};

// Runs a reordered block's chains. `sums` is [kDotChains, inputs, kStripRows]. A row's last block
// leaves the totals in the first chain's place, so with one block the others are not needed.
HWY_NOINLINE inline void RunChains(const std::byte* reordered, const StripBlock& block,
                                   const PackedRows& x, WeightFetches fetches, float* sums) {
  HWY_ALIGN float widened[kBlockGroups * 2 * kStripRows];
  const bool is_last = (block.first_group + block.groups) * kWidthStep == x.width;
  const auto inputs_of = [&](size_t first, size_t chain) {
    const size_t column = block.first_group * kWidthStep + chain * block.groups * 2;
    return first * x.width + column * std::min(kOuterInputs, x.count - first);
  };
  const auto address_of = [](const float* data, size_t index) {
    return reinterpret_cast<uintptr_t>(data) + index * sizeof(float);
  };
  OuterTile tile = {.groups = block.groups, .widened = widened};
  for (size_t chain = 0; chain < kDotChains; ++chain) {
    tile.pairs = reordered + chain * kChainBytes;
    for (size_t first = 0; first < x.count; first += kOuterInputs) {
      const size_t inputs = std::min(kOuterInputs, x.count - first);
      const size_t own = (chain * x.count + first) * kStripRows;
      tile.x = x.data + inputs_of(first, chain);
      tile.start = block.first_group == 0 ? nullptr : sums + own;
      tile.sums = sums + (is_last ? first * kStripRows : own);
      tile.earlier = is_last && chain > 0 ? tile.sums : nullptr;

      const bool ends_chain = first + inputs == x.count;
      tile.next_x =
          address_of(x.data, inputs_of(ends_chain ? 0 : first + inputs, chain + ends_chain));
      tile.next_start =
          address_of(sums, is_last && block.first_group == 0 ? 0 : own + inputs * kStripRows);
      tile.later_weights = fetches.Next();
      if (first == 0) {
        AccumulateOuter<kOuterInputs, /*kWidens=*/true>(tile);
      } else {
        AccumulateOuterOf(inputs, tile);
      }
    }
  }
}

// `totals` is [inputs, kStripRows].
inline void WriteStrip(const Panel& strip, const float* totals, size_t inputs, float* const* out) {
  const bool is_scaled = strip.weights.shape.encoding == Encoding::kInt8;
  for (size_t input = 0; input < inputs; ++input, totals += kStripRows) {
    size_t row = 0;
    for (; row + kLanes <= strip.rows; row += kLanes) {
      Floats values = Get(totals + row);
      if (is_scaled) {
        const std::byte* scales = strip.weights.scales + (strip.first_row + row) * sizeof(float);
        values = hn::Mul(values, hn::BitCast(kFloats, LoadWords(scales)));
      }
      Put(values, out[input] + strip.out_column + row);
    }
    for (; row < strip.rows; ++row) strip.Write(row, totals[row], out[input]);
  }
}

// The sums that each output has in scratch memory.
inline size_t SumsPerOutput(size_t width) {
  return width > kBlockGroups * kWidthStep ? kDotChains : 1;
}

// Multiplies the rows that share the inputs. `following` is the rows that come next, if any.
inline void MultiplySharing(const Panel& panel, const Panel& following, const PackedRows& x,
                            float* const* out, float* scratch) {
  const WeightView& weights = panel.weights;
  PackedRowCursor cursors[kMostSharedRows];
  if (x.encoding == Encoding::kPacked) {
    for (size_t row = 0; row < panel.rows; ++row) cursors[row] = {weights, panel.first_row + row};
  }
  const size_t row_groups = panel.row_groups();
  const size_t block_groups = EvenBlockGroups(row_groups);
  const auto block_of = [&](const Panel& rows, size_t row, size_t group) {
    return StripBlock{rows.first_row + row, std::min(kStripRows, rows.rows - row), group,
                      std::min(block_groups, row_groups - group)};
  };
  auto* const reordered = reinterpret_cast<std::byte*>(scratch);
  const size_t tiles = kDotChains * DivideUp(x.count, kOuterInputs);
  for (size_t group = 0; group < row_groups; group += block_groups) {
    const size_t next_group = group + block_groups < row_groups ? group + block_groups : 0;
    for (size_t row = 0; row < panel.rows; row += kStripRows) {
      const StripBlock block = block_of(panel, row, group);
      const StripBlock next = row + kStripRows < panel.rows
                                  ? block_of(panel, row + kStripRows, group)
                                  : block_of(next_group != 0 ? panel : following, 0, next_group);
      WithGroupOf(x.encoding, [&]<typename Group>(std::type_identity<Group>) {
        Reorder<Group>(weights, block, cursors + row, reordered);
      });
      float* const sums = scratch + kReorderedValues + row * x.count * SumsPerOutput(x.width);
      RunChains(reordered, block, x, {weights, next, tiles, block.groups}, sums);
      if (next_group == 0) WriteStrip(panel.Part(row, kStripRows), sums, x.count, out);
    }
  }
}

// Divides the inputs, and then the weight rows, into even parts whose sums fit the scratch.
inline void MultiplyReordered(const Panel& all, const PackedRows& x, float* const* out,
                              std::span<float> scratch) {
  const size_t outputs = (scratch.size() - kReorderedValues) / SumsPerOutput(x.width);
  const size_t tiles = DivideUp(x.count, kOuterInputs);
  const size_t parts =
      DivideUp(tiles, std::min(kMostSharedInputs, outputs / kStripRows) / kOuterInputs);
  const size_t strips = DivideUp(all.rows, kStripRows);
  for (size_t part = 0; part < parts; ++part) {
    const size_t first = tiles * part / parts * kOuterInputs;
    const PackedRows some = x.Part(first, tiles * (part + 1) / parts * kOuterInputs - first);
    DELTAFIN_ASSERT(some.count >= kOuterInputs);
    const size_t most_strips = std::min(kMostSharedRows, outputs / some.count) / kStripRows;
    const size_t rows = DivideUp(strips, DivideUp(strips, most_strips)) * kStripRows;
    for (size_t row = 0; row < all.rows; row += rows) {
      MultiplySharing(all.Part(row, rows), all.Part(std::min(row + rows, all.rows), rows), some,
                      out + first, scratch.data());
    }
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
