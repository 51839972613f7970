// Kernels that work along one row.

#if defined(DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#undef DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#endif

#include <algorithm>

#include "compute/cpu/functions-inl.h"
#include "tensor/layer_shapes.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

inline void AddRow(const float* x, size_t width, float* sum) {
  for (size_t i = 0; i < width; i += kLanes) Put(Add(Get(sum + i), Get(x + i)), sum + i);
}

inline void ScaleRow(float factor, const float* x, size_t width, float* out) {
  for (size_t i = 0; i < width; i += kLanes) Put(Mul(Splat(factor), Get(x + i)), out + i);
}

inline void AddScaledRow(float factor, const float* x, size_t width, float* sum) {
  for (size_t i = 0; i < width; i += kLanes) {
    Put(Fma(Splat(factor), Get(x + i), Get(sum + i)), sum + i);
  }
}

// `b` moves on by `b_step` values for each kWidthStep of `a`.
HWY_INLINE float SumOfProducts(const float* a, const float* b, size_t b_step, size_t width) {
  Floats sums[kChainVectors];
  DELTAFIN_UNROLL
  for (Floats& sum : sums) sum = Splat(0);
  for (size_t i = 0; i < width; i += kWidthStep, b += b_step) {
    DELTAFIN_UNROLL
    for (size_t vector = 0; vector < kChainVectors; ++vector) {
      Floats a_evens, a_odds, b_evens, b_odds;
      hn::LoadInterleaved2(kFloats, a + i + 2 * vector * kLanes, a_evens, a_odds);
      hn::LoadInterleaved2(kFloats, b + 2 * vector * kLanes, b_evens, b_odds);
      sums[vector] = Fma(a_odds, b_odds, Fma(a_evens, b_evens, sums[vector]));
    }
  }
  float chains[kDotChains];
  DELTAFIN_UNROLL
  for (size_t vector = 0; vector < kChainVectors; ++vector) {
    Put(sums[vector], chains + vector * kLanes);
  }
  float sum = chains[0];
  DELTAFIN_UNROLL
  for (size_t i = 1; i < kDotChains; ++i) sum += chains[i];
  return sum;
}

inline float Dot(const float* a, const float* b, size_t width) {
  return SumOfProducts(a, b, kWidthStep, width);
}

inline void ApplySigmoid(float* x, size_t width) {
  for (; width >= kLanes; x += kLanes, width -= kLanes) Put(Sigmoid(Get(x)), x);
  if (width == 0) return;
  float rest[kLanes] = {};
  std::copy_n(x, width, rest);
  Put(Sigmoid(Get(rest)), rest);
  std::copy_n(rest, width, x);
}

inline void GateWithSigmoid(const float* gate, size_t width, float* x) {
  for (size_t i = 0; i < width; i += kLanes) Put(Mul(Get(x + i), Sigmoid(Get(gate + i))), x + i);
}

inline void Activate(const Activation& activation, float* gate, const float* up, size_t width) {
  if (activation.kind == Activation::Kind::kSilu) {
    for (size_t i = 0; i < width; i += kLanes) Put(Mul(Silu(Get(gate + i)), Get(up + i)), gate + i);
    return;
  }
  const Floats gate_cap = Splat(activation.gate_cap);
  const Floats up_cap = Splat(activation.up_cap);
  for (size_t i = 0; i < width; i += kLanes) {
    Put(Situ(Get(gate + i), Get(up + i), gate_cap, up_cap), gate + i);
  }
}

inline void ApplyGelu(Gelu kind, float* x, size_t width) {
  for (size_t i = 0; i < width; i += kLanes) {
    Put(kind == Gelu::kExact ? ExactGelu(Get(x + i)) : TanhGelu(Get(x + i)), x + i);
  }
}

inline void RmsNorm(const float* x, const float* weight, float eps, size_t width, float* out) {
  const Floats factor =
      InverseRms(Splat(Dot(x, x, width)), Splat(static_cast<float>(width)), Splat(eps));
  for (size_t i = 0; i < width; i += kLanes) {
    Put(Mul(Get(weight + i), Mul(Get(x + i), factor)), out + i);
  }
}

inline void LayerNorm(const float* x, const float* weight, const float* bias, float eps,
                      size_t width, float* out) {
  float ones[kWidthStep];
  std::fill_n(ones, kWidthStep, 1.0f);
  const Floats mean =
      Divide(Splat(SumOfProducts(x, ones, 0, width)), Splat(static_cast<float>(width)));
  for (size_t i = 0; i < width; i += kLanes) Put(Sub(Get(x + i), mean), out + i);
  RmsNorm(out, weight, eps, width, out);
  AddRow(bias, width, out);
}

inline void RotatePairs(const float* cos_sin, size_t width, float* x) {
  for (size_t i = 0; i < width; i += 2 * kLanes) {
    Floats cosine, sine, first, second;
    hn::LoadInterleaved2(kFloats, cos_sin + i, cosine, sine);
    hn::LoadInterleaved2(kFloats, x + i, first, second);
    hn::StoreInterleaved2(Sub(Mul(first, cosine), Mul(second, sine)),
                          Add(Mul(second, cosine), Mul(first, sine)), kFloats, x + i);
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
