// Products of input rows with weight rows.
//
// Each output is one vector of partial sums, walked over the columns in order and then summed
// across its lanes. Tiles and blocks change only when a step happens, never the steps of an output.

#if defined(DELTAFIN_COMPUTE_CPU_MATMUL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_MATMUL_INL_H_
#undef DELTAFIN_COMPUTE_CPU_MATMUL_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_MATMUL_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "base/sizes.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// A block of a tile's inputs stays in the first-level cache while a panel of weights passes.
constexpr size_t kInputBlockBytes = 24 * kKiB;
// So many tiles of inputs share one restoring of packed weights.
constexpr size_t kSharingTiles = kLanes == 16 ? 4 : 8;

constexpr size_t BlockGroups(size_t inputs) {
  return kInputBlockBytes / (inputs * kWidthStep * sizeof(float));
}

// Packed inputs are a series of tiles, each [groups, rows of the tile, kWidthStep].
template <typename Group>
void PackRowFor(const float* x, size_t index, const PackedRows& packed) {
  const size_t first = RoundDown(index, kTileInputs<Group>);
  const size_t inputs = std::min(kTileInputs<Group>, packed.count - first);
  float* HWY_RESTRICT to = packed.data + first * packed.width + (index - first) * kWidthStep;
  for (size_t column = 0; column < packed.width; column += kWidthStep) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kWidthStep; ++i) {
      to[column * inputs + i] = x[column + Group::Column(i / kLanes, i % kLanes)];
    }
  }
}

inline void PackRow(const float* x, size_t index, const PackedRows& packed) {
  WithGroupOf(packed.encoding, [&]<typename Group>(std::type_identity<Group>) {
    PackRowFor<Group>(x, index, packed);
  });
}

// At most kPanelRows weight rows, and where their products go.
struct Panel {
  const WeightView& weights;
  size_t first_row = 0;
  size_t rows = 0;
  size_t out_column = 0;

  size_t row_groups() const { return weights.shape.cols / kWidthStep; }
  // Where the block after the one that ends at `end` starts: in this panel or in the next.
  size_t GroupAfter(size_t end) const {
    return end < row_groups() ? first_row * row_groups() + end : (first_row + rows) * row_groups();
  }
};

// One block of a panel against one tile of inputs. In `work`, the first and the next group and the
// next inputs are those of whole blocks. `sums` is [rows, kInputs] vectors.
template <typename Group, size_t kInputs>
void AccumulateRows(const TileWork& work, size_t block, size_t rows, float* sums) {
  constexpr size_t kRows = TileWeightRows<Group>(kInputs);
  static_assert(kPanelRows % kRows == 0);
  TileWork tile = work;
  for (size_t row = 0; row < rows;) {
    const bool whole = row + kRows <= rows;
    float* saved = sums + row * kInputs * kLanes;
    tile.first_group = work.first_group + row * work.row_groups;
    tile.next_x = work.next_x + work.groups * (row / kRows) * kCacheLineBytes;
    tile.cursors = work.cursors + row;
    row += whole ? kRows : 1;
    tile.next_group = row < rows ? work.first_group + row * work.row_groups : work.next_group;
    if (whole) {
      AccumulateBlock<Group, kRows, kInputs>(tile, block, saved);
    } else {
      AccumulateBlock<Group, 1, kInputs>(tile, block, saved);
    }
  }
}

template <typename Group, size_t kInputs = kTileInputs<Group>>
HWY_INLINE auto RowAccumulator(size_t inputs) {
  if constexpr (kInputs > 1) {
    if (inputs < kInputs) return RowAccumulator<Group, kInputs - 1>(inputs);
  }
  return &AccumulateRows<Group, kInputs>;
}

inline void WriteSums(const Panel& panel, const float* sums, size_t inputs, float* const* out) {
  const bool is_scaled = panel.weights.shape.encoding == Encoding::kInt8;
  for (size_t input = 0; input < inputs; ++input) {
    for (size_t row = 0; row < panel.rows; ++row) {
      const float sum = SumLanes(Get(sums + (row * inputs + input) * kLanes));
      out[input][panel.out_column + row] =
          is_scaled ? sum * Int8Scale(panel.weights, panel.first_row + row) : sum;
    }
  }
}

// Against one tile of inputs.
template <typename Group>
void MultiplyPanel(const Panel& panel, const float* x, size_t inputs, float* const* out) {
  const size_t row_groups = panel.row_groups();
  const size_t block_groups = inputs <= kStreamedInputs ? row_groups : BlockGroups(inputs);
  PackedRowCursor cursors[kPanelRows];
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    for (size_t row = 0; row < panel.rows; ++row) {
      cursors[row] = {panel.weights, panel.first_row + row};
    }
  }

  HWY_ALIGN float sums[kPanelRows * kTileInputs<Group> * kLanes];
  for (size_t block = 0; block < row_groups; block += block_groups) {
    const size_t end = std::min(block + block_groups, row_groups);
    const TileWork work = {.values = panel.weights.values,
                           .scales = panel.weights.scales,
                           .row_groups = row_groups,
                           .first_group = panel.first_row * row_groups + block,
                           .next_group = panel.GroupAfter(end),
                           .groups = end - block,
                           .x = x + block * inputs * kWidthStep,
                           .next_x = reinterpret_cast<uintptr_t>(x + end * inputs * kWidthStep),
                           .resumes = block != 0,
                           .cursors = cursors};
    RowAccumulator<Group>(inputs)(work, block, panel.rows, sums);
  }
  WriteSums(panel, sums, inputs, out);
}

// Also fetches the block that follows.
inline void RestoreBlock(const Panel& panel, size_t block, size_t groups, PackedRowCursor* cursors,
                         std::byte* bf16) {
  const size_t row_bytes = panel.weights.shape.row_bytes();
  const uintptr_t next = reinterpret_cast<uintptr_t>(panel.weights.values) +
                         panel.GroupAfter(block + groups) * kPackedGroupBytes;
  for (size_t row = 0; row < panel.rows; ++row) {
    for (size_t byte = 0; byte < groups * kPackedGroupBytes; byte += kCacheLineBytes) {
      Prefetch<CacheLevel::kSecond>(next + row * row_bytes + byte);
    }
    RestoreGroups(
        panel.weights.values + (panel.first_row + row) * row_bytes + block * kPackedGroupBytes,
        block, groups, cursors[row], bf16 + row * groups * Bf16Group::kValueBytes);
  }
}

// Packed weights against up to kSharingTiles tiles of inputs. Each block is restored to BF16 once.
HWY_NOINLINE inline void MultiplyRestoredPanel(const Panel& panel, const float* x, size_t inputs,
                                               float* const* out) {
  constexpr size_t kTile = kTileInputs<Bf16Group>;
  static_assert(kTile == kTileInputs<PackedGroup>);
  HWY_ALIGN std::byte bf16[kPanelRows * BlockGroups(kTile) * Bf16Group::kValueBytes];
  HWY_ALIGN float sums[kSharingTiles][kTile * kPanelRows * kLanes];
  static_assert(sizeof bf16 + sizeof sums < kKernelStackBytes);
  PackedRowCursor cursors[kPanelRows];
  for (size_t row = 0; row < panel.rows; ++row) {
    cursors[row] = {panel.weights, panel.first_row + row};
  }

  const auto tile_inputs = [&](size_t first) { return std::min(kTile, inputs - first); };
  const auto inputs_at = [&](size_t first, size_t group) {
    return x + (first * panel.row_groups() + group * tile_inputs(first)) * kWidthStep;
  };
  for (size_t block = 0; block < panel.row_groups(); block += BlockGroups(kTile)) {
    const size_t groups = std::min(BlockGroups(kTile), panel.row_groups() - block);
    RestoreBlock(panel, block, groups, cursors, bf16);
    for (size_t first = 0; first < inputs; first += kTile) {
      const float* next_x =
          first + kTile < inputs ? inputs_at(first + kTile, block) : inputs_at(0, block + groups);
      const TileWork work = {.values = bf16,
                             .row_groups = groups,
                             .groups = groups,
                             .x = inputs_at(first, block),
                             .next_x = reinterpret_cast<uintptr_t>(next_x),
                             .resumes = block != 0,
                             .cursors = cursors};
      RowAccumulator<Bf16Group>(tile_inputs(first))(work, block, panel.rows, sums[first / kTile]);
    }
  }
  for (size_t first = 0; first < inputs; first += kTile) {
    WriteSums(panel, sums[first / kTile], tile_inputs(first), out + first);
  }
}

template <typename Group>
void MultiplyFor(const Panel& panel, const PackedRows& x, float* const* out) {
  constexpr size_t kTiles = std::is_same_v<Group, PackedGroup> ? kSharingTiles : 1;
  for (size_t first = 0; first < x.count; first += kTiles * kTileInputs<Group>) {
    const size_t inputs = std::min(kTiles * kTileInputs<Group>, x.count - first);
    const auto multiply =
        inputs > kTileInputs<Group> ? MultiplyRestoredPanel : MultiplyPanel<Group>;
    multiply(panel, x.data + first * x.width, inputs, out + first);
  }
}

inline void Multiply(const WeightView& weights, size_t first_row, size_t rows, const PackedRows& x,
                     float* const* out, size_t out_column) {
  for (size_t row = 0; row < rows; row += kPanelRows) {
    const Panel panel = {weights, first_row + row, std::min(kPanelRows, rows - row),
                         out_column + row};
    WithGroupOf(x.encoding, [&]<typename Group>(std::type_identity<Group>) {
      MultiplyFor<Group>(panel, x, out);
    });
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
