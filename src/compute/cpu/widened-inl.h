// Products with many input rows. A few weight rows at a time are widened to F32 in the first-level
// cache, and all inputs pass them from the second, so the inner loop has only loads and sums.

#if defined(DELTAFIN_COMPUTE_CPU_WIDENED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_WIDENED_INL_H_
#undef DELTAFIN_COMPUTE_CPU_WIDENED_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_WIDENED_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "compute/cpu/kernels.h"
#include "compute/cpu/panel.h"
#include "compute/cpu/weight_groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// A tile of sums takes three quarters of the registers.
constexpr size_t kWidenedRows = kRegisters / 4;
constexpr size_t kWidenedTileInputs = 3;
constexpr size_t kWidenedGroups = 16;
// The inputs that share one widening, limited by the stack space for a panel's sums.
constexpr size_t kMostWidenedInputs = (kLanes == 16 ? 11 : 22) * kWidenedTileInputs;
static_assert(kPanelRows % kWidenedRows == 0);

// Writes `groups` groups of a row from `first` as row `slot` of [groups, kParts, kWidenedRows]
// vectors. Packed groups must come in rising order.
template <typename Group>
HWY_INLINE void WidenRow(const WeightView& weights, size_t row, size_t first, size_t groups,
                         PackedRowCursor& cursor, float* to) {
  const size_t start = row * (weights.shape.cols / kWidthStep) + first;
  const std::byte* values = weights.values + start * Group::kValueBytes;
  const std::byte* scales = weights.scales + start * Group::kScaleBytes;
  const auto widen = [&](size_t index, const auto& group) HWY_ATTR {
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      Put(group.Part(part), to + (index * kParts + part) * kWidenedRows * kLanes);
    }
  };
  Group group;
  if constexpr (std::is_same_v<Group, PackedGroup>) group.SetBase(cursor.base());
  for (size_t i = 0; i < groups; ++i) {
    group.Load(values + i * Group::kValueBytes, scales + i * Group::kScaleBytes);
    widen(i, group);
  }
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    while (cursor.next_group() < first + groups) {
      const size_t i = std::max(cursor.next_group(), first) - first;
      HWY_ALIGN std::byte bf16[Bf16Group::kValueBytes];
      RestoreGroups(values + i * Group::kValueBytes, first + i, 1, cursor, bf16);
      Bf16Group mended;
      mended.Load(bf16, nullptr);
      widen(i, mended);
    }
  }
}

// Fetches a tile's weights a line at a time, beside the arithmetic on the tile before it.
class WeightFetcher {
 public:
  WeightFetcher(uintptr_t start, size_t row_bytes, size_t bytes)
      : start_(start),
        row_bytes_(row_bytes),
        lines_(kWidenedRows * (bytes / kCacheLineBytes + 1)) {}

  HWY_INLINE void Step() {
    if (next_ == lines_) return;
    Prefetch<CacheLevel::kSecond>(start_ + next_ % kWidenedRows * row_bytes_ +
                                  next_ / kWidenedRows * kCacheLineBytes);
    ++next_;
  }

 private:
  uintptr_t start_;
  size_t row_bytes_;
  size_t lines_;
  size_t next_ = 0;
};

// `saved` is [kInputs, kWidenedRows] vectors.
template <size_t kInputs>
HWY_INLINE void AccumulateWidened(const float* weights, const float* x, size_t groups, bool resumes,
                                  WeightFetcher& fetcher, float* saved) {
  Floats sums[kInputs * kWidenedRows];
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kInputs * kWidenedRows; ++i) {
    sums[i] = resumes ? Get(saved + i * kLanes) : Splat(0);
  }
  for (size_t group = 0; group < groups; ++group, x += kInputs * kWidthStep) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kWidenedRows / 2; ++i) fetcher.Step();
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      Floats inputs[kInputs];
      DELTAFIN_UNROLL
      for (size_t input = 0; input < kInputs; ++input) {
        inputs[input] = InRegister(Get(x + input * kWidthStep + part * kLanes));
      }
      DELTAFIN_UNROLL
      for (size_t row = 0; row < kWidenedRows; ++row, weights += kLanes) {
        const Floats weight = InRegister(Get(weights));
        DELTAFIN_UNROLL
        for (size_t input = 0; input < kInputs; ++input) {
          Floats& sum = sums[input * kWidenedRows + row];
          sum = InRegister(hn::MulAdd(weight, inputs[input], sum));
        }
      }
    }
  }
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kInputs * kWidenedRows; ++i) Put(sums[i], saved + i * kLanes);
}

// One block of widened weights against all inputs. `sums` is [inputs, kWidenedRows] vectors.
HWY_NOINLINE inline void PassInputs(const float* weights, const PackedRows& x, size_t block,
                                    size_t groups, WeightFetcher fetcher, float* sums) {
  static_assert(kWidenedTileInputs == 3);
  for (size_t first = 0; first < x.count; first += kWidenedTileInputs) {
    const size_t inputs = std::min(kWidenedTileInputs, x.count - first);
    const float* tile = x.data + first * x.width + block * inputs * kWidthStep;
    float* saved = sums + first * kWidenedRows * kLanes;
    if (inputs == 3) {
      AccumulateWidened<3>(weights, tile, groups, block != 0, fetcher, saved);
    } else if (inputs == 2) {
      AccumulateWidened<2>(weights, tile, groups, block != 0, fetcher, saved);
    } else {
      AccumulateWidened<1>(weights, tile, groups, block != 0, fetcher, saved);
    }
  }
}

// Multiplies at most kPanelRows weight rows by at most kMostWidenedInputs inputs.
template <typename Group>
HWY_NOINLINE void MultiplyWidened(const Panel& panel, const PackedRows& x, float* const* out) {
  HWY_ALIGN float widened[kWidenedGroups * kWidthStep * kWidenedRows];
  HWY_ALIGN float sums[kPanelRows * kMostWidenedInputs * kLanes];
  static_assert(sizeof widened + sizeof sums + kPatchesBytes < kKernelStackBytes);
  // A last tile that lacks rows repeats one, and its extra sums are dropped.
  const auto row_of = [&](size_t row) { return panel.first_row + std::min(row, panel.rows - 1); };
  PackedRowCursor cursors[kPanelRows];
  if constexpr (std::is_same_v<Group, PackedGroup>) {
    for (size_t row = 0; row < kPanelRows; ++row) cursors[row] = {panel.weights, row_of(row)};
  }

  const size_t row_groups = panel.row_groups();
  for (size_t block = 0; block < row_groups; block += kWidenedGroups) {
    const size_t groups = std::min(kWidenedGroups, row_groups - block);
    for (size_t row = 0; row < panel.rows; row += kWidenedRows) {
      for (size_t i = 0; i < kWidenedRows; ++i) {
        WidenRow<Group>(panel.weights, row_of(row + i), block, groups, cursors[row + i],
                        widened + i * kLanes);
      }
      const size_t next = row + kWidenedRows < panel.rows
                              ? (panel.first_row + row + kWidenedRows) * row_groups + block
                              : panel.GroupAfter(block + groups);
      if constexpr (Group::kScaleBytes != 0) {
        for (size_t i = 0; i < kWidenedRows; ++i) {
          Prefetch(reinterpret_cast<uintptr_t>(panel.weights.scales) + next + i * row_groups);
        }
      }
      PassInputs(widened, x, block, groups,
                 {reinterpret_cast<uintptr_t>(panel.weights.values) + next * Group::kValueBytes,
                  row_groups * Group::kValueBytes, kWidenedGroups * Group::kValueBytes},
                 sums + row * x.count * kLanes);
    }
  }
  for (size_t input = 0; input < x.count; ++input) {
    for (size_t row = 0; row < panel.rows; ++row) {
      const size_t vector =
          RoundDown(row, kWidenedRows) * x.count + input * kWidenedRows + row % kWidenedRows;
      panel.Write(row, SumLanes(Get(sums + vector * kLanes)), out[input]);
    }
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
