// The vector type of the target being compiled, and functions of it. All of them pass a NaN on.

#if defined(DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#undef DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tensor/matrix.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#undef DELTAFIN_UNROLL
#define DELTAFIN_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<uint32_t> kWords;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;

constexpr size_t kLanes = hn::MaxLanes(kFloats);
// The vectors that make up kWidthStep values.
constexpr size_t kParts = kWidthStep / kLanes;
constexpr size_t kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;
constexpr size_t kCacheLineBytes = 64;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats Get(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Put(Floats values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE float SumLanes(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }

// Pins a vector in a register. GCC would repeat its load in each multiply-add, and be load-bound.
HWY_INLINE Floats InRegister(Floats values) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("" : "+v"(values.raw));
#endif
  return values;
}

HWY_INLINE Words LoadWords(const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kWords, word);
#else
  const hn::ScalableTag<uint8_t> bytes;
  return hn::BitCast(kWords, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
#endif
}

HWY_INLINE void StoreWords(Words words, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  const uint32_t word = hn::GetLane(words);
  std::memcpy(to, &word, sizeof word);
#else
  const hn::ScalableTag<uint8_t> bytes;
  hn::StoreU(hn::BitCast(bytes, words), bytes, reinterpret_cast<uint8_t*>(to));
#endif
}

enum class CacheLevel { kSecond = 2, kFirst = 3 };

// Takes a number and not a pointer, because the address may lie beyond the data.
template <CacheLevel kLevel = CacheLevel::kFirst>
HWY_INLINE void Prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kLevel));
}

template <size_t kTerms>
HWY_INLINE Floats Polynomial(Floats x, const float (&highest_first)[kTerms]) {
  Floats sum = Splat(highest_first[0]);
  DELTAFIN_UNROLL
  for (size_t i = 1; i < kTerms; ++i) sum = hn::MulAdd(sum, x, Splat(highest_first[i]));
  return sum;
}

// exp(x) = power * (1 + excess)
struct Exponential {
  Floats power;
  Floats excess;
};

// Flushes to zero below exp(-87), and saturates at exp(88).
HWY_INLINE Exponential SplitExp(Floats x) {
  // Clamps by comparisons, because Min and Max drop a NaN on some targets.
  const auto vanishes = hn::Lt(x, Splat(-87));
  x = hn::IfThenZeroElse(vanishes, hn::IfThenElse(hn::Gt(x, Splat(88)), Splat(88), x));

  // Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits.
  const Floats rounder = Splat(0x1.8p23f + 127);
  const Floats rounded = hn::MulAdd(x, Splat(0x1.715476p0f), rounder);
  const Floats n = hn::Sub(rounded, rounder);
  // x - n ln 2. The first part of ln 2 is short enough for its product to be exact.
  const Floats rest =
      hn::NegMulAdd(n, Splat(0x1.7f7d1cp-20f), hn::NegMulAdd(n, Splat(0x1.62e4p-1f), x));

  constexpr float kTaylor[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2};
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
  return {hn::IfThenZeroElse(vanishes, power),
          hn::MulAdd(Polynomial(rest, kTaylor), hn::Mul(rest, rest), rest)};
}

HWY_INLINE Floats Exponentiate(Floats x) {
  const Exponential e = SplitExp(x);
  return hn::MulAdd(e.power, e.excess, e.power);
}

HWY_INLINE Floats Sigmoid(Floats x) {
  const Floats small = Exponentiate(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, Splat(0)), small, Splat(1)), hn::Add(Splat(1), small));
}

HWY_INLINE Floats Silu(Floats x) { return hn::Mul(x, Sigmoid(x)); }

HWY_INLINE Floats HyperbolicTangent(Floats x) {
  const Exponential e = SplitExp(hn::Mul(hn::Abs(x), Splat(-2)));
  const Floats less_one = hn::MulAdd(e.power, e.excess, hn::Sub(e.power, Splat(1)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, Splat(2))), x);
}

// max(x, 0) + ln(1 + s) for s = exp(-|x|), where ln(1 + s) = 2 atanh(s / (2 + s)).
HWY_INLINE Floats Softplus(Floats x) {
  const Floats small = Exponentiate(hn::Neg(hn::Abs(x)));
  const Floats z = hn::Div(small, hn::Add(small, Splat(2)));
  constexpr float kTaylor[] = {2.f / 15, 2.f / 13, 2.f / 11, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2};
  return hn::MulAdd(z, Polynomial(hn::Mul(z, z), kTaylor), hn::Max(x, Splat(0)));
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
