// Kimi Delta Attention for one head, as the recurrence.

#if defined(DELTAFIN_COMPUTE_CPU_KDA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_KDA_INL_H_
#undef DELTAFIN_COMPUTE_CPU_KDA_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_KDA_INL_H_
#endif

#include <algorithm>

#include "compute/cpu/kernels.h"
#include "compute/cpu/rowwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// One head's channels of q, k or v.
struct Convolution {
  const float* taps;  // [history rows + 1] rows of taps, with the stride of `history`.
  Rows history;       // The inputs before `fresh`, oldest first.
  Rows fresh;

  const float* tap(size_t index) const { return taps + index * history.stride; }
  // `index` counts through the history and on into the fresh rows.
  const float* input(size_t index) const {
    return index < history.count ? history.row(index) : fresh.row(index - history.count);
  }
};

inline void ConvolveWithSilu(const Convolution& convolution, size_t row, float* out) {
  for (size_t i = 0; i < convolution.fresh.width; i += kLanes) {
    Floats sum = Splat(0);
    for (size_t tap = 0; tap <= convolution.history.count; ++tap) {
      sum = Fma(Get(convolution.tap(tap) + i), Get(convolution.input(row + tap) + i), sum);
    }
    Put(Silu(sum), out + i);
  }
}

inline void AdvanceHistory(const Convolution& convolution) {
  for (size_t row = 0; row < convolution.history.count; ++row) {
    std::copy_n(convolution.input(convolution.fresh.count + row), convolution.history.width,
                convolution.history.row(row));
  }
}

inline void ScaleToLength(float length, size_t width, float* x) {
  const Floats inverse = InverseSqrt(Splat(Dot(x, x, width) + kKdaLengthEps));
  ScaleRow(length * hn::GetLane(inverse), x, width, x);
}

inline void ComputeDecay(const KdaShape& shape, float rate, const float* projected,
                         const float* bias, float* decay) {
  for (size_t i = 0; i < shape.head_dim; i += kLanes) {
    const Floats s = Add(Get(projected + i), Get(bias + i));
    Put(shape.lower_bound ? BoundedDecay(s, Splat(rate), Splat(*shape.lower_bound))
                          : UnboundedDecay(s, Splat(rate)),
        decay + i);
  }
}

struct KdaToken {
  const float* q;
  const float* k;
  const float* v;
  const float* decay;
  Floats beta;
};

// Decays a strip of the state and, with kUpdates, adds k errors^T and stores it. `sums` gets the
// sum over the keys of q (with kUpdates) or k times the result. Decaying twice costs less than
// storing twice.
template <bool kUpdates>
HWY_INLINE void SumOverKeys(const KdaToken& token, size_t dim, float* strip,
                            const Floats (&errors)[kParts], Floats (&sums)[kParts]) {
  DELTAFIN_UNROLL
  for (Floats& sum : sums) sum = Splat(-0.0f);  // Adding the first chain to it changes no bit.
  for (size_t first = 0; first < dim; first += kKdaChainKeys) {
    Floats chains[kParts];
    DELTAFIN_UNROLL
    for (Floats& chain : chains) chain = Splat(0);
    for (size_t key = first; key < first + kKdaChainKeys; ++key) {
      const Floats k = Splat(token.k[key]);
      const Floats decay = Splat(token.decay[key]);
      const Floats factor = kUpdates ? Splat(token.q[key]) : k;
      DELTAFIN_UNROLL
      for (size_t part = 0; part < kParts; ++part) {
        float* const at = strip + key * dim + part * kLanes;
        Floats cell = Mul(decay, Get(at));
        if constexpr (kUpdates) {
          cell = Fma(k, errors[part], cell);
          Put(cell, at);
        }
        chains[part] = Fma(factor, cell, chains[part]);
      }
    }
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) sums[part] = Add(sums[part], chains[part]);
  }
}

// Value channels are independent, so the state is worked in strips that fit the first-level cache.
inline void ApplyDeltaRule(const KdaToken& token, size_t dim, float* matrix, float* out) {
  for (size_t strip = 0; strip < dim; strip += kWidthStep) {
    Floats errors[kParts];
    Floats sums[kParts];
    SumOverKeys</*kUpdates=*/false>(token, dim, matrix + strip, errors, sums);
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      errors[part] = Mul(token.beta, Sub(Get(token.v + strip + part * kLanes), sums[part]));
    }
    SumOverKeys</*kUpdates=*/true>(token, dim, matrix + strip, errors, sums);
    DELTAFIN_UNROLL
    for (size_t part = 0; part < kParts; ++part) Put(sums[part], out + strip + part * kLanes);
  }
}

inline void RunKdaHead(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
                       size_t head, float* state, float* scratch, Rows out) {
  const size_t dim = shape.head_dim;
  const size_t channel = head * dim;
  const size_t kept = shape.conv_taps - 1;
  const Rows projections[] = {inputs.q, inputs.k, inputs.v};
  Convolution convolutions[3];
  for (size_t i = 0; i < 3; ++i) {
    float* history =
        kept == 0 ? nullptr : state + shape.matrix_values() + i * kept * shape.width() + channel;
    convolutions[i] = {.taps = weights.conv + i * shape.conv_taps * shape.width() + channel,
                       .history = {history, kept, dim, shape.width()},
                       .fresh = projections[i].Columns(channel, dim)};
  }

  const float query_length = hn::GetLane(InverseSqrt(Splat(static_cast<float>(dim))));
  float* q = scratch;
  float* k = q + dim;
  float* v = k + dim;
  float* decay = v + dim;
  for (size_t row = 0; row < out.count; ++row) {
    ConvolveWithSilu(convolutions[0], row, q);
    ConvolveWithSilu(convolutions[1], row, k);
    ConvolveWithSilu(convolutions[2], row, v);
    ScaleToLength(query_length, dim, q);
    ScaleToLength(1, dim, k);
    ComputeDecay(shape, weights.decay_rate[head], inputs.decay.row(row) + channel,
                 weights.decay_bias + channel, decay);
    const Floats beta = Sigmoid(Splat(inputs.beta.row(row)[head]));
    float* output = out.row(row) + channel;
    ApplyDeltaRule({q, k, v, decay, beta}, dim, state + channel * dim, output);
    RmsNorm(output, weights.norm, shape.norm_eps, dim, output);
  }
  for (const Convolution& convolution : convolutions) AdvanceHistory(convolution);
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
