// Kernels that work along one row.

#if defined(DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#undef DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_ROWWISE_INL_H_
#endif

#include <cmath>
#include <numbers>

#include "compute/cpu/vectors-inl.h"
#include "tensor/layer_shapes.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

inline void AddRow(const float* x, size_t width, float* sum) {
  for (size_t i = 0; i < width; i += kLanes) Put(hn::Add(Get(sum + i), Get(x + i)), sum + i);
}

inline void ScaleRow(float factor, const float* x, size_t width, float* out) {
  for (size_t i = 0; i < width; i += kLanes) Put(hn::Mul(Splat(factor), Get(x + i)), out + i);
}

inline void AddScaledRow(float factor, const float* x, size_t width, float* sum) {
  for (size_t i = 0; i < width; i += kLanes) {
    Put(hn::MulAdd(Splat(factor), Get(x + i), Get(sum + i)), sum + i);
  }
}

inline float Dot(const float* a, const float* b, size_t width) {
  Floats sums[kParts];
  DELTAFIN_UNROLL
  for (Floats& sum : sums) sum = Splat(0);
  for (size_t i = 0; i < width; i += kWidthStep) {
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      sums[part] = hn::MulAdd(Get(a + i + part * kLanes), Get(b + i + part * kLanes), sums[part]);
    }
  }
  DELTAFIN_UNROLL
  for (size_t part = 1; part < kParts; ++part) sums[0] = hn::Add(sums[0], sums[part]);
  return SumLanes(sums[0]);
}

inline void GateWithSigmoid(const float* gate, size_t width, float* x) {
  for (size_t i = 0; i < width; i += kLanes) {
    Put(hn::Mul(Get(x + i), Sigmoid(Get(gate + i))), x + i);
  }
}

HWY_INLINE Floats SoftCap(Floats x, float cap) {
  return hn::Mul(Splat(cap), HyperbolicTangent(hn::Div(x, Splat(cap))));
}

inline void Activate(const Activation& activation, float* gate, const float* up, size_t width) {
  for (size_t i = 0; i < width; i += kLanes) {
    const Floats raw_gate = Get(gate + i);
    if (activation.kind == Activation::Kind::kSilu) {
      Put(hn::Mul(Silu(raw_gate), Get(up + i)), gate + i);
    } else {
      const Floats gated = hn::Mul(SoftCap(raw_gate, activation.gate_cap), Sigmoid(raw_gate));
      Put(hn::Mul(gated, SoftCap(Get(up + i), activation.up_cap)), gate + i);
    }
  }
}

inline void ApplyGelu(Gelu kind, float* x, size_t width) {
  if (kind == Gelu::kExact) {
    for (size_t i = 0; i < width; ++i)
      x[i] *= 0.5f * std::erfc(-x[i] / std::numbers::sqrt2_v<float>);
    return;
  }
  // (1 + tanh(t)) / 2 is sigmoid(2 t).
  const Floats factor = Splat(2 * std::sqrt(2 / std::numbers::pi_v<float>));
  for (size_t i = 0; i < width; i += kLanes) {
    const Floats value = Get(x + i);
    const Floats bent = hn::MulAdd(hn::Mul(Splat(0.044715f), value), hn::Mul(value, value), value);
    Put(hn::Mul(value, Sigmoid(hn::Mul(factor, bent))), x + i);
  }
}

inline void RmsNorm(const float* x, const float* weight, float eps, size_t width, float* out) {
  const Floats factor = Splat(1 / std::sqrt(Dot(x, x, width) / width + eps));
  for (size_t i = 0; i < width; i += kLanes) {
    Put(hn::Mul(Get(weight + i), hn::Mul(Get(x + i), factor)), out + i);
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
