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
#include <cstring>
#include <type_traits>

#include "base/sizes.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/panel.h"
#include "compute/cpu/tiles-inl.h"
#include "compute/cpu/widened-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// A block of a tile's inputs stays in the first-level cache while a panel of weights passes.
constexpr size_t kInputBlockBytes = 24 * kKiB;

constexpr size_t BlockGroups(size_t inputs) {
  return kInputBlockBytes / (inputs * kWidthStep * sizeof(float));
}

// From this many inputs on, widening the weights once beats restoring them for each tile of inputs.
constexpr size_t kLeastWidenedInputs = 12;

// The number of input rows in each tile but the last.
template <typename Group>
constexpr size_t InputsOfTiles(size_t inputs) {
  return inputs < kLeastWidenedInputs ? kTileInputs<Group> : kWidenedTileInputs;
}

// Packed inputs are a series of tiles, each [groups, rows of the tile, kWidthStep].
template <typename Group>
void PackRowFor(const float* x, size_t index, const PackedRows& packed) {
  const size_t tile = InputsOfTiles<Group>(packed.count);
  const size_t first = RoundDown(index, tile);
  const size_t inputs = std::min(tile, packed.count - first);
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

// Multiplies a whole panel by one tile of inputs.
template <typename Group>
void MultiplyPanel(const Panel& panel, const float* x, size_t inputs, float* const* out) {
  const size_t row_groups = panel.row_groups();
  const size_t block_groups = BlockGroups(inputs);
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
                           .cursors = cursors,
                           .patches = panel.patches};
    RowAccumulator<Group>(inputs)(work, block, panel.rows, sums);
  }
  for (size_t input = 0; input < inputs; ++input) {
    for (size_t row = 0; row < panel.rows; ++row) {
      panel.Write(row, SumLanes(Get(sums + (row * inputs + input) * kLanes)), out[input]);
    }
  }
}

// A tile's rows are `stride` apart, so that each walks on through one long run of bytes, which is
// what the processor's own prefetchers need.
template <typename Group, size_t kRows, size_t kInputs>
void MultiplyStreams(const Panel& panel, size_t first, size_t stride, const float* x,
                     float* const* out) {
  for (size_t row = first; row < first + stride; ++row) {
    PackedRowCursor cursors[kRows];
    if constexpr (std::is_same_v<Group, PackedGroup>) {
      for (size_t i = 0; i < kRows; ++i) {
        cursors[i] = {panel.weights, panel.first_row + row + i * stride};
      }
    }
    const size_t first_group = (panel.first_row + row) * panel.row_groups();
    HWY_ALIGN float sums[kRows * kInputs * kLanes];
    AccumulateBlock<Group, kRows, kInputs>({.values = panel.weights.values,
                                            .scales = panel.weights.scales,
                                            .row_groups = stride * panel.row_groups(),
                                            .first_group = first_group,
                                            .next_group = first_group,
                                            .groups = panel.row_groups(),
                                            .x = x,
                                            .cursors = cursors,
                                            .patches = panel.patches},
                                           0, sums);
    for (size_t i = 0; i < kRows * kInputs; ++i) {
      panel.Write(row + i / kInputs * stride, SumLanes(Get(sums + i * kLanes)), out[i % kInputs]);
    }
  }
}

template <typename Group, size_t kInputs>
void MultiplyStreamed(const Panel& all, const float* x, float* const* out) {
  constexpr size_t kRows = TileWeightRows<Group>(kInputs);
  MultiplyStreams<Group, kRows, kInputs>(all, 0, all.rows / kRows, x, out);
  MultiplyStreams<Group, 1, kInputs>(all, RoundDown(all.rows, kRows), all.rows % kRows, x, out);
}

template <typename Group>
void MultiplyFor(const Panel& all, const PackedRows& x, float* const* out) {
  static_assert(kStreamedInputs == 2);
  if (x.count == 1) return MultiplyStreamed<Group, 1>(all, x.data, out);
  if (x.count == 2) return MultiplyStreamed<Group, 2>(all, x.data, out);

  if (x.count >= kLeastWidenedInputs) {
    for (size_t first = 0; first < x.count; first += kMostWidenedInputs) {
      for (size_t row = 0; row < all.rows; row += kPanelRows) {
        MultiplyWidened<Group>(all.Part(row, kPanelRows), x.Part(first, kMostWidenedInputs),
                               out + first);
      }
    }
    return;
  }
  const size_t tile = kTileInputs<Group>;
  for (size_t row = 0; row < all.rows; row += kPanelRows) {
    for (size_t first = 0; first < x.count; first += tile) {
      const PackedRows some = x.Part(first, tile);
      MultiplyPanel<Group>(all.Part(row, kPanelRows), some.data, some.count, out + first);
    }
  }
}

inline void Multiply(const WeightView& weights, size_t first_row, size_t rows, const PackedRows& x,
                     float* const* out, size_t out_column) {
  Panel all = {weights, first_row, rows, out_column};
  HWY_ALIGN std::byte patches[kPatchesBytes];
  if (x.encoding == Encoding::kPacked && x.count < kLeastWidenedInputs && all.HasManyEscapes()) {
    std::memset(patches, 0, sizeof patches);
    all.patches = patches;
  }
  WithGroupOf(x.encoding,
              [&]<typename Group>(std::type_identity<Group>) { MultiplyFor<Group>(all, x, out); });
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
