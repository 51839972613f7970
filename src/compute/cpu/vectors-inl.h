// The vector type of the target being compiled, and the ways to load, store and rearrange it.

#if defined(DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#undef DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "compute/arithmetic/reference.h"
#include "tensor/matrix.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#undef DELTAFIN_UNROLL
#define DELTAFIN_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<uint32_t> kWords;
constexpr hn::ScalableTag<uint16_t> kHalves;
constexpr hn::ScalableTag<uint8_t> kBytes;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;

constexpr size_t kLanes = hn::MaxLanes(kFloats);
// The vectors that make up kWidthStep values.
constexpr size_t kParts = kWidthStep / kLanes;
// The vectors that hold the chains of one dot product.
constexpr size_t kChainVectors = kDotChains / kLanes;
constexpr size_t kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;
constexpr size_t kCacheLineBytes = 64;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats Get(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Put(Floats values, float* to) { hn::StoreU(values, kFloats, to); }

// Pins a vector in a register. GCC would repeat its load in each multiply-add, and be load-bound.
HWY_INLINE Floats InRegister(Floats values) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("" : "+v"(values.raw));
#endif
  return values;
}

// sum += a * b, in the register of `sum`. GCC would move sums from register to register, and spill
// some of a tile that takes nearly all.
HWY_INLINE void Accumulate(Floats a, Floats b, Floats& sum) {
#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && !HWY_COMPILER_CLANG
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

HWY_INLINE Words LoadWords(const std::byte* from) {
  return hn::BitCast(kWords, hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(from)));
}

HWY_INLINE void StoreWords(Words words, std::byte* to) {
  hn::StoreU(hn::BitCast(kBytes, words), kBytes, reinterpret_cast<uint8_t*>(to));
}

enum class CacheLevel { kSecond = 2, kFirst = 3 };

// Takes a number and not a pointer, because the address may lie beyond the data.
template <CacheLevel kLevel = CacheLevel::kFirst>
HWY_INLINE void Prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kLevel));
}

// Joins the lower (0) or upper (1) half of each 16-byte block of two vectors, in lanes of `Tag`.
template <typename Tag, typename Vector>
HWY_INLINE Words Interleave(Tag tag, Vector first, Vector second, size_t half) {
  const auto low = hn::BitCast(tag, first);
  const auto high = hn::BitCast(tag, second);
  return hn::BitCast(kWords, half == 0 ? hn::InterleaveLower(tag, low, high)
                                       : hn::InterleaveUpper(tag, low, high));
}

// Transposes squares of four words within the 16-byte blocks, and then the blocks.
HWY_INLINE void Transpose(Words (&square)[kLanes]) {
  const hn::ScalableTag<uint64_t> twos;
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kLanes; i += 4) {
    Words mixed[4];
    DELTAFIN_UNROLL
    for (size_t j = 0; j < 4; ++j) {
      mixed[j] = Interleave(kWords, square[i + j % 2 * 2], square[i + j % 2 * 2 + 1], j / 2);
    }
    DELTAFIN_UNROLL
    for (size_t j = 0; j < 4; ++j) {
      square[i + j] = Interleave(twos, mixed[j / 2 * 2], mixed[j / 2 * 2 + 1], j % 2);
    }
  }
#if HWY_TARGET == HWY_AVX3
  DELTAFIN_UNROLL
  for (size_t apart = 4; apart <= 8; apart += 4) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kLanes; ++i) {
      if ((i & apart) != 0) continue;
      const __m512i first = square[i].raw;
      const __m512i second = square[i + apart].raw;
      square[i] = {_mm512_maskz_shuffle_i32x4(0xFFFF, first, second, 0x88)};  // The even blocks.
      square[i + apart] = {_mm512_maskz_shuffle_i32x4(0xFFFF, first, second, 0xDD)};
    }
  }
#elif HWY_TARGET == HWY_AVX2
  DELTAFIN_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    const Words first = square[i];
    square[i] = hn::ConcatLowerLower(kWords, square[i + 4], first);
    square[i + 4] = hn::ConcatUpperUpper(kWords, square[i + 4], first);
  }
#endif
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
