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
#include "compute/cpu/weight_groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// The other groups are restored whole, which takes more registers.
template <typename Group>
constexpr bool kLoadsPartByPart =
    std::is_same_v<Group, Bf16Group> || std::is_same_v<Group, Int8Group>;

// A tile of sums lives in registers. It spans up to this many input rows.
template <typename Group>
constexpr size_t kTileInputs = kLanes == 16 ? 8 : (kLoadsPartByPart<Group> ? 6 : 4);

// As many as the registers allow, beside those that restoring the weights takes.
template <typename Group>
constexpr size_t TileWeightRows(size_t inputs) {
  if (kLanes == 16) return inputs <= 2 ? 6 : (inputs <= 5 ? 4 : 3);
  if (!kLoadsPartByPart<Group>) return 3;
  if (kRegisters == 32 || inputs <= 2) return 4;
  return inputs <= 4 ? 3 : 2;
}

// Up to this many input rows, the weights are read straight through, without blocks.
constexpr size_t kStreamedInputs = 2;
// A block of a tile's inputs stays in the first-level cache while a panel of weights passes.
constexpr size_t kInputBlockBytes = 24 * kKiB;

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

// Groups are numbered through the whole matrix, row after row.
struct TileWork {
  const std::byte* values = nullptr;
  const std::byte* scales = nullptr;
  size_t row_groups = 0;
  size_t first_group = 0;  // Of the tile's first row.
  size_t next_group = 0;   // Where the following tile starts.
  size_t groups = 0;       // To walk in each row.
  const float* x = nullptr;
  uintptr_t next_x = 0;                // The share of the next block that this tile fetches.
  bool resumes = false;                // Whether the sums carry on from earlier groups.
  PackedRowCursor* cursors = nullptr;  // For each row, if they are packed.
};

// Fetches the part of the following tile that answers to one step of this tile.
template <typename Group, size_t kRows, size_t kInputs>
class TilePrefetcher {
 public:
  HWY_INLINE explicit TilePrefetcher(const TileWork& work)
      : values_(reinterpret_cast<uintptr_t>(work.values) + work.next_group * Group::kValueBytes),
        x_(work.next_x),
        row_bytes_(work.row_groups * Group::kValueBytes) {
    if constexpr (Group::kScaleBytes != 0) {
      const uintptr_t scales = reinterpret_cast<uintptr_t>(work.scales) + work.next_group;
      for (size_t group = 0; group < work.groups + kCacheLineBytes; group += kCacheLineBytes) {
        DELTAFIN_UNROLL
        for (size_t row = 0; row < kRows; ++row) Prefetch(scales + row * work.row_groups + group);
      }
    }
  }

  HWY_INLINE void Step() {
    if constexpr (kInputs <= kStreamedInputs) {
      // Whole rows are one run of bytes.
      constexpr size_t kStepBytes = kRows * Group::kValueBytes;
      DELTAFIN_UNROLL
      for (size_t byte = 0; byte < kStepBytes; byte += kCacheLineBytes) Prefetch(values_ + byte);
      values_ += kStepBytes;
    } else {
      DELTAFIN_UNROLL
      for (size_t row = 0; row < kRows; ++row) Prefetch(values_ + row * row_bytes_);
      values_ += Group::kValueBytes;
      Prefetch<CacheLevel::kSecond>(x_);
      x_ += kCacheLineBytes;
    }
  }

 private:
  uintptr_t values_;
  uintptr_t x_;
  size_t row_bytes_;
};

// `saved` is [kRows, kInputs] vectors.
template <typename Group, size_t kRows, size_t kInputs>
HWY_NOINLINE void AccumulateTile(const TileWork& work, float* saved) {
  Floats sums[kRows * kInputs];
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kRows * kInputs; ++i) {
    sums[i] = work.resumes ? Get(saved + i * kLanes) : Splat(0);
  }

  Group groups[kRows];
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    DELTAFIN_UNROLL
    for (size_t row = 0; row < kRows; ++row) groups[row].SetBase(work.cursors[row].base());
  }

  TilePrefetcher<Group, kRows, kInputs> prefetcher(work);
  const size_t row_groups = work.row_groups;
  const std::byte* values = work.values + work.first_group * Group::kValueBytes;
  const std::byte* scales = work.scales + work.first_group * Group::kScaleBytes;
  const float* const end = work.x + work.groups * kInputs * kWidthStep;
  for (const float* x = work.x; x != end; x += kInputs * kWidthStep) {
    prefetcher.Step();
    DELTAFIN_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      groups[row].Load(values + row * row_groups * Group::kValueBytes,
                       scales + row * row_groups * Group::kScaleBytes);
    }
    values += Group::kValueBytes;
    scales += Group::kScaleBytes;

    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      Floats weights[kRows];
      DELTAFIN_UNROLL
      for (size_t row = 0; row < kRows; ++row) weights[row] = groups[row].Part(part);
      DELTAFIN_UNROLL
      for (size_t input = 0; input < kInputs; ++input) {
        const Floats inputs = InRegister(Get(x + input * kWidthStep + part * kLanes));
        DELTAFIN_UNROLL
        for (size_t row = 0; row < kRows; ++row) {
          Floats& sum = sums[row * kInputs + input];
          sum = hn::MulAdd(weights[row], inputs, sum);
        }
      }
    }
  }

  DELTAFIN_UNROLL
  for (size_t i = 0; i < kRows * kInputs; ++i) Put(sums[i], saved + i * kLanes);
}

// Runs of groups without an escape go through the packed loop. A step that has one is restored to
// BF16 and goes through the BF16 loop, so that neither loop has a branch.
template <size_t kRows, size_t kInputs>
HWY_INLINE void AccumulatePackedTile(TileWork work, size_t group, float* saved) {
  const auto advance = [&](size_t groups) {
    group += groups;
    work.first_group += groups;
    work.next_group += groups * (kInputs <= kStreamedInputs ? kRows : 1);
    work.x += groups * kInputs * kWidthStep;
    work.next_x += groups * kCacheLineBytes;
    work.resumes = true;
  };
  for (const size_t end = group + work.groups; group < end;) {
    size_t stop = end;
    for (size_t row = 0; row < kRows; ++row) stop = std::min(stop, work.cursors[row].next_group());
    if (stop > group) {
      work.groups = stop - group;
      AccumulateTile<PackedGroup, kRows, kInputs>(work, saved);
      if (stop == end) return;
      advance(work.groups);
    }
    TilePrefetcher<PackedGroup, kRows, kInputs>(work).Step();
    HWY_ALIGN std::byte bf16[kRows * Bf16Group::kValueBytes];
    for (size_t row = 0; row < kRows; ++row) {
      RestoreGroup(work.values + (work.first_group + row * work.row_groups) * kPackedGroupBytes,
                   group, work.cursors[row], bf16 + row * Bf16Group::kValueBytes);
    }
    AccumulateTile<Bf16Group, kRows, kInputs>({.values = bf16,
                                               .row_groups = 1,
                                               .groups = 1,
                                               .x = work.x,
                                               .next_x = work.next_x,
                                               .resumes = work.resumes},
                                              saved);
    advance(1);
  }
}

// `block` is the first of the tile's groups within a row.
template <typename Group, size_t kRows, size_t kInputs>
HWY_INLINE void AccumulateBlock(const TileWork& work, size_t block, float* saved) {
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    AccumulatePackedTile<kRows, kInputs>(work, block, saved);
  } else {
    AccumulateTile<Group, kRows, kInputs>(work, saved);
  }
}

// At most kPanelRows weight rows against one tile of inputs.
template <typename Group, size_t kInputs>
void MultiplyPanel(const WeightView& weights, size_t first_row, size_t rows, const float* x,
                   float* const* out, size_t out_column) {
  constexpr size_t kRows = TileWeightRows<Group>(kInputs);
  static_assert(kPanelRows % kRows == 0);
  const size_t row_groups = weights.shape.cols / kWidthStep;
  const size_t block_groups = kInputs <= kStreamedInputs
                                  ? row_groups
                                  : kInputBlockBytes / (kInputs * kWidthStep * sizeof(float));

  PackedRowCursor cursors[kPanelRows];
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    for (size_t row = 0; row < rows; ++row) cursors[row] = {weights, first_row + row};
  }

  HWY_ALIGN float sums[kPanelRows * kInputs * kLanes];
  TileWork work = {.values = weights.values, .scales = weights.scales, .row_groups = row_groups};
  for (size_t block = 0; block < row_groups; block += block_groups) {
    work.groups = std::min(block_groups, row_groups - block);
    work.x = x + block * kInputs * kWidthStep;
    work.resumes = block != 0;
    const size_t next_block = block + work.groups < row_groups
                                  ? first_row * row_groups + block + work.groups
                                  : (first_row + rows) * row_groups;
    for (size_t row = 0; row < rows;) {
      const bool whole = row + kRows <= rows;
      float* saved = sums + row * kInputs * kLanes;
      work.first_group = (first_row + row) * row_groups + block;
      work.next_x = reinterpret_cast<uintptr_t>(work.x + work.groups * kInputs * kWidthStep) +
                    work.groups * (row / kRows) * kCacheLineBytes;
      work.cursors = cursors + row;
      row += whole ? kRows : 1;
      work.next_group = row < rows ? (first_row + row) * row_groups + block : next_block;
      if (whole) {
        AccumulateBlock<Group, kRows, kInputs>(work, block, saved);
      } else {
        AccumulateBlock<Group, 1, kInputs>(work, block, saved);
      }
    }
  }

  for (size_t input = 0; input < kInputs; ++input) {
    for (size_t row = 0; row < rows; ++row) {
      float sum = SumLanes(Get(sums + (row * kInputs + input) * kLanes));
      if constexpr (std::is_same_v<Group, Int8Group>) sum *= Int8Scale(weights, first_row + row);
      out[input][out_column + row] = sum;
    }
  }
}

template <typename Group, size_t kInputs = kTileInputs<Group>>
HWY_INLINE auto PanelMultiplier(size_t inputs) {
  if constexpr (kInputs > 1) {
    if (inputs < kInputs) return PanelMultiplier<Group, kInputs - 1>(inputs);
  }
  return &MultiplyPanel<Group, kInputs>;
}

template <typename Group>
void MultiplyFor(const WeightView& weights, size_t first_row, size_t rows, const PackedRows& x,
                 float* const* out, size_t out_column) {
  for (size_t row = 0; row < rows; row += kPanelRows) {
    for (size_t input = 0; input < x.count; input += kTileInputs<Group>) {
      PanelMultiplier<Group>(x.count - input)(
          weights, first_row + row, std::min(kPanelRows, rows - row), x.data + input * x.width,
          out + input, out_column + row);
    }
  }
}

inline void Multiply(const WeightView& weights, size_t first_row, size_t rows, const PackedRows& x,
                     float* const* out, size_t out_column) {
  WithGroupOf(x.encoding, [&]<typename Group>(std::type_identity<Group>) {
    MultiplyFor<Group>(weights, first_row, rows, x, out, out_column);
  });
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
