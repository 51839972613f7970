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
  const size_t width = convolution.fresh.width;
  for (size_t tap = 0; tap <= convolution.history.count; ++tap) {
    const float* weights = convolution.tap(tap);
    const float* input = convolution.input(row + tap);
    for (size_t i = 0; i < width; i += kLanes) {
      Put(Fma(Get(weights + i), Get(input + i), tap == 0 ? Splat(0) : Get(out + i)), out + i);
    }
  }
  for (size_t i = 0; i < width; i += kLanes) Put(Silu(Get(out + i)), out + i);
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

// One token's vectors, in scratch memory.
struct KdaToken {
  float* q;
  float* k;
  float* v;
  float* decay;
  float* errors;  // First what the decayed state predicts for v, and then its correction.
};

template <size_t kVectors>
HWY_INLINE void AddChain(bool is_first, const Floats (&chain)[kVectors], float* sum) {
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    Put(is_first ? chain[i] : Add(Get(sum + i * kLanes), chain[i]), sum + i * kLanes);
  }
}

// The state does not fit the first-level cache, so one sweep over it serves two tokens. With kEnds
// it applies the correction of `ending` and gives its output. With kStarts it then decays the state
// for `starting`, and gives its prediction.
template <bool kEnds, bool kStarts>
HWY_NOINLINE void SweepState(KdaToken ending, KdaToken starting, size_t dim, float* matrix,
                             float* out) {
  // The value channels that go together. Two tokens' sums over more would spill AVX2's registers.
  constexpr size_t kVectors = kEnds && kStarts && kRegisters == 16 ? 2 : kParts;
  for (size_t first = 0; first < dim; first += kKdaChainKeys) {
    for (size_t column = 0; column < dim; column += kVectors * kLanes) {
      Floats errors[kVectors];
      Floats outputs[kVectors];
      Floats predictions[kVectors];
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kVectors; ++i) {
        if constexpr (kEnds) errors[i] = Get(ending.errors + column + i * kLanes);
        outputs[i] = predictions[i] = Splat(0);
      }
      for (size_t key = first; key < first + kKdaChainKeys; ++key) {
        float* const at = matrix + key * dim + column;
        Floats cells[kVectors];
        DELTAFIN_UNROLL
        for (size_t i = 0; i < kVectors; ++i) {
          cells[i] = Get(at + i * kLanes);
          if constexpr (kEnds) {
            cells[i] = Fma(Splat(ending.k[key]), errors[i], cells[i]);
            outputs[i] = Fma(Splat(ending.q[key]), cells[i], outputs[i]);
          }
          if constexpr (kStarts) {
            cells[i] = Mul(Splat(starting.decay[key]), cells[i]);
            predictions[i] = Fma(Splat(starting.k[key]), cells[i], predictions[i]);
          }
        }
        DELTAFIN_UNROLL
        for (size_t i = 0; i < kVectors; ++i) Put(cells[i], at + i * kLanes);
      }
      if constexpr (kEnds) AddChain(first == 0, outputs, out + column);
      if constexpr (kStarts) AddChain(first == 0, predictions, starting.errors + column);
    }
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
  const auto token_at = [&](size_t row) {
    float* const q = scratch + row % 2 * (kKdaScratchPerChannel / 2) * dim;
    return KdaToken{q, q + dim, q + 2 * dim, q + 3 * dim, q + 4 * dim};
  };
  const auto prepare = [&](size_t row) HWY_ATTR {
    const KdaToken token = token_at(row);
    ConvolveWithSilu(convolutions[0], row, token.q);
    ConvolveWithSilu(convolutions[1], row, token.k);
    ConvolveWithSilu(convolutions[2], row, token.v);
    ScaleToLength(query_length, dim, token.q);
    ScaleToLength(1, dim, token.k);
    ComputeDecay(shape, weights.decay_rate[head], inputs.decay.row(row) + channel,
                 weights.decay_bias + channel, token.decay);
    return token;
  };

  float* const matrix = state + channel * dim;
  SweepState</*kEnds=*/false, /*kStarts=*/true>({}, prepare(0), dim, matrix, nullptr);
  for (size_t row = 0; row < out.count; ++row) {
    const KdaToken token = token_at(row);
    const Floats beta = Sigmoid(Splat(inputs.beta.row(row)[head]));
    for (size_t i = 0; i < dim; i += kLanes) {
      Put(Mul(beta, Sub(Get(token.v + i), Get(token.errors + i))), token.errors + i);
    }
    float* output = out.row(row) + channel;
    if (row + 1 < out.count) {
      SweepState</*kEnds=*/true, /*kStarts=*/true>(token, prepare(row + 1), dim, matrix, output);
    } else {
      SweepState</*kEnds=*/true, /*kStarts=*/false>(token, {}, dim, matrix, output);
    }
    RmsNorm(output, weights.norm, shape.norm_eps, dim, output);
  }
  for (const Convolution& convolution : convolutions) AdvanceHistory(convolution);
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
