// The innermost loop of a product with many inputs: one chain of a strip of weight rows, which lie
// in the lanes, against a few inputs.

#if defined(DELTAFIN_COMPUTE_CPU_OUTER_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_OUTER_TILES_INL_H_
#undef DELTAFIN_COMPUTE_CPU_OUTER_TILES_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_OUTER_TILES_INL_H_
#endif

#include "compute/cpu/weight_groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// A tile of sums takes three quarters of the registers.
constexpr size_t kStripVectors = 3;
constexpr size_t kStripRows = kStripVectors * kLanes;
constexpr size_t kOuterInputs = kRegisters / 4;

// Bytes that a tile fetches into the second-level cache, `step` of them with each group.
struct Fetch {
  uintptr_t address = 0;
  size_t step = 0;
};

struct OuterTile {
  size_t groups = 0;
  const std::byte* pairs = nullptr;  // [groups, kStripRows] pairs of BF16.
  float* widened = nullptr;          // [groups, 2, kStripRows]: the same as F32.
  const float* x = nullptr;          // [groups, inputs, 2]
  // These three are [inputs, kStripRows]. The chain carries on from `start`, and is added to
  // `earlier`; either may be null.
  const float* start = nullptr;
  const float* earlier = nullptr;
  float* sums = nullptr;

  uintptr_t next_x = 0;  // The following tile's `x` and `start`.
  uintptr_t next_start = 0;
  Fetch later_weights;
};

// The first tile of a chain widens the weights beside its arithmetic, and the others load them.
template <size_t kInputs, bool kWidens>
HWY_NOINLINE void AccumulateOuter(const OuterTile& tile) {
  constexpr size_t kSums = kInputs * kStripVectors;
  Floats sums[kSums];
  if (tile.start != nullptr) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kSums; ++i) sums[i] = Get(tile.start + i * kLanes);
  } else {
    DELTAFIN_UNROLL
    for (Floats& sum : sums) sum = Splat(0);
  }

  const std::byte* pairs = tile.pairs;
  float* widened = tile.widened;
  uintptr_t next_x = tile.next_x;
  uintptr_t next_start = tile.next_start;
  Fetch later_weights = tile.later_weights;
  const float* x = tile.x;
  const float* const end = x + tile.groups * kInputs * 2;
  do {
    Prefetch<CacheLevel::kSecond>(later_weights.address);
    later_weights.address += later_weights.step;
    if constexpr (kLanes == 16) {
      Prefetch(next_x);
      Prefetch(next_start);
      next_x += kCacheLineBytes;
      next_start += kCacheLineBytes;
    }
    DELTAFIN_UNROLL
    for (size_t half = 0; half < 2; ++half, widened += kStripRows) {
      Floats weights[kStripVectors];
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kStripVectors; ++i) {
        if constexpr (kWidens) {
          weights[i] = WidenHalf(LoadWords(pairs + i * sizeof(Words)), half);
          Put(weights[i], widened + i * kLanes);
        } else {
          weights[i] = Get(widened + i * kLanes);
        }
      }
      DELTAFIN_UNROLL
      for (size_t input = 0; input < kInputs; ++input) {
        const Floats value = Splat(x[2 * input + half]);
        DELTAFIN_UNROLL
        for (size_t i = 0; i < kStripVectors; ++i) {
          Accumulate(weights[i], value, sums[input * kStripVectors + i]);
        }
      }
    }
    pairs += kStripVectors * sizeof(Words);
    x += kInputs * 2;
  } while (x != end);

  if (const float* earlier = tile.earlier; earlier != nullptr) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kSums; ++i) sums[i] = hn::Add(Get(earlier + i * kLanes), sums[i]);
  }
  float* const to = tile.sums;
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kSums; ++i) Put(sums[i], to + i * kLanes);
}

template <size_t kInputs = kOuterInputs>
HWY_INLINE void AccumulateOuterOf(size_t inputs, const OuterTile& tile) {
  if constexpr (kInputs > 1) {
    if (inputs < kInputs) return AccumulateOuterOf<kInputs - 1>(inputs, tile);
  }
  AccumulateOuter<kInputs, /*kWidens=*/false>(tile);
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
