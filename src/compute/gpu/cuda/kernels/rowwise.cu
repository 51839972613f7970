#include <cuda_bf16.h>

#include <algorithm>

#include "compute/gpu/cuda/kernels/math.cuh"
#include "compute/gpu/cuda/kernels/rowwise.h"

namespace deltafin::cuda {
namespace {

constexpr unsigned kValueThreads = 256;
constexpr unsigned kRowThreads = 512;
constexpr unsigned kRowWarps = kRowThreads / kWarpLanes;

template <typename Value>
__global__ void FillKernel(Rows out, Value value) {
  const size_t column = size_t{blockIdx.x} * kValueThreads + threadIdx.x;
  if (column >= out.width) return;
  for (size_t row = blockIdx.y; row < out.count; row += gridDim.y) {
    RowAt(out, row)[column] = value(row, column);
  }
}

// out[row, column] = value(row, column)
template <typename Value>
void Fill(cudaStream_t stream, Rows out, const Value& value) {
  constexpr size_t kMostRowBlocks = 512;
  if (out.count == 0 || out.width == 0) return;
  const dim3 blocks(DivideUp(out.width, kValueThreads), std::min(out.count, kMostRowBlocks));
  Launch(FillKernel<Value>, {blocks, kValueThreads}, stream, out, value);
}

__global__ void RmsNormKernel(Rows x, const float* weight, float eps, Rows out) {
  __shared__ float warp_squares[kRowWarps];
  const float* values = RowAt(x, blockIdx.x);
  float squares = 0;
#pragma unroll 4
  for (size_t i = 4 * threadIdx.x; i < x.width; i += 4 * kRowThreads) {
    const float4 four = LoadFour(values + i);
    squares = AddDot(four, four, squares);
  }
  squares = SumOverLanes(squares);
  if (threadIdx.x % kWarpLanes == 0) warp_squares[threadIdx.x / kWarpLanes] = squares;
  __syncthreads();
  squares = SumOverLanes<kRowWarps>(warp_squares[threadIdx.x % kRowWarps]);

  const float factor = 1 / sqrtf(squares / x.width + eps);
  for (size_t i = 4 * threadIdx.x; i < x.width; i += 4 * kRowThreads) {
    const float4 four = LoadFour(values + i);
    *reinterpret_cast<float4*>(RowAt(out, blockIdx.x) + i) = {
        weight[i] * (four.x * factor), weight[i + 1] * (four.y * factor),
        weight[i + 2] * (four.z * factor), weight[i + 3] * (four.w * factor)};
  }
}

// A block takes one row.
__global__ void RopeKernel(Rows cos_sin, size_t head_dim, Rows x) {
  const size_t pairs = cos_sin.width / 2;
  for (size_t i = threadIdx.x; i < x.width / head_dim * pairs; i += kValueThreads) {
    const float* turn = RowAt(cos_sin, blockIdx.x) + i % pairs * 2;
    float* values =
        RowAt(x, blockIdx.x) + (i / pairs + 1) * head_dim - cos_sin.width + i % pairs * 2;
    const float first = values[0];
    values[0] = first * turn[0] - values[1] * turn[1];
    values[1] = values[1] * turn[0] + first * turn[1];
  }
}

// A warp scores each candidate, and then the block mixes them.
__global__ void __launch_bounds__(kRowThreads, 1)
    MixResidualsKernel(const Rows* candidates, unsigned count, const float* probe, float eps,
                       Rows out) {
  extern __shared__ float scores[];
  const unsigned lane = threadIdx.x % kWarpLanes;
  for (unsigned j = threadIdx.x / kWarpLanes; j < count; j += kRowWarps) {
    const float* values = RowAt(candidates[j], blockIdx.x);
    float dot = 0;
    float squares = 0;
#pragma unroll 8
    for (size_t i = 4 * lane; i < out.width; i += 4 * kWarpLanes) {
      const float4 four = LoadFour(values + i);
      dot = AddDot(four, {probe[i], probe[i + 1], probe[i + 2], probe[i + 3]}, dot);
      squares = AddDot(four, four, squares);
    }
    const float score = SumOverLanes(dot) / sqrtf(SumOverLanes(squares) / out.width + eps);
    if (lane == 0) scores[j] = score;
  }
  __syncthreads();

  float top = -INFINITY;
  for (unsigned j = 0; j < count; ++j) top = fmaxf(top, scores[j]);
  __syncthreads();
  for (unsigned j = threadIdx.x; j < count; j += kRowThreads) scores[j] = expf(scores[j] - top);
  __syncthreads();
  float total = 0;
  for (unsigned j = 0; j < count; ++j) total += scores[j];
  for (size_t i = 4 * threadIdx.x; i < out.width; i += 4 * kRowThreads) {
    float4 sum = {};
#pragma unroll 8
    for (unsigned j = 0; j < count; ++j) {
      AddScaled(scores[j], LoadFour(RowAt(candidates[j], blockIdx.x) + i), sum);
    }
    *reinterpret_cast<float4*>(RowAt(out, blockIdx.x) + i) = {sum.x / total, sum.y / total,
                                                              sum.z / total, sum.w / total};
  }
}

using Rank = unsigned long long;

// Better experts have larger ranks, and no two have the same.
__device__ Rank RankOf(float biased_score, uint32_t expert) {
  const uint32_t bits = __float_as_uint(biased_score);
  const uint32_t ordered = biased_score < 0 ? ~bits : bits | 0x80000000;
  return Rank{isnan(biased_score) ? 0xFFFFFFFF : ordered} << 32 | ~expert;
}

// Each round takes the best expert below the last one taken.
__global__ void ChooseExpertsKernel(Rows logits, const float* bias, unsigned top_k,
                                    Choice* choices) {
  __shared__ Rank warp_best[2][kRowWarps];  // Rounds alternate, which saves a barrier.
  const float* row = RowAt(logits, blockIdx.x);
  Rank taken = 0;
  Rank own_best = 0;
  for (unsigned round = 0; round < top_k; ++round) {
    if (own_best == taken) {
      own_best = 0;
      for (uint32_t expert = threadIdx.x; expert < logits.width; expert += kRowThreads) {
        const Rank rank = RankOf(Sigmoid(row[expert]) + bias[expert], expert);
        if (round == 0 || rank < taken) own_best = max(own_best, rank);
      }
    }
    const Rank best = MaxOverLanes(own_best);
    if (threadIdx.x % kWarpLanes == 0) warp_best[round % 2][threadIdx.x / kWarpLanes] = best;
    __syncthreads();
    taken = MaxOverLanes(warp_best[round % 2][threadIdx.x % kRowWarps]);
    if (own_best == taken) {
      const uint32_t expert = ~static_cast<uint32_t>(taken);
      choices[size_t{blockIdx.x} * top_k + round] = {expert, Sigmoid(row[expert])};
    }
  }
}

}  // namespace

void Copy(cudaStream_t stream, Rows from, Rows to) {
  Fill(stream, to, [=] __device__(size_t row, size_t i) { return RowAt(from, row)[i]; });
}

void Zero(cudaStream_t stream, Rows rows) {
  Fill(stream, rows, [] __device__(size_t, size_t) { return 0.0F; });
}

void RoundToBf16(cudaStream_t stream, Rows from, Rows to) {
  Fill(stream, to, [=] __device__(size_t row, size_t i) {
    const float* pair = RowAt(from, row) + 2 * i;
    const uint32_t first = __bfloat16_as_ushort(__float2bfloat16_rn(pair[0]));
    const uint32_t second = __bfloat16_as_ushort(__float2bfloat16_rn(pair[1]));
    return __uint_as_float(first | second << 16);
  });
}

void Add(cudaStream_t stream, Rows x, Rows sum) {
  Fill(stream, sum,
       [=] __device__(size_t row, size_t i) { return RowAt(sum, row)[i] + RowAt(x, row)[i]; });
}

void GateWithSigmoid(cudaStream_t stream, Rows gate, Rows x) {
  Fill(stream, x, [=] __device__(size_t row, size_t i) {
    return RowAt(x, row)[i] * Sigmoid(RowAt(gate, row)[i]);
  });
}

void Activate(cudaStream_t stream, const Activation& activation, Rows gate, Rows up) {
  Fill(stream, gate, [=] __device__(size_t row, size_t i) {
    return Activate(activation, RowAt(gate, row)[i], RowAt(up, row)[i]);
  });
}

void ApplyGelu(cudaStream_t stream, Gelu kind, Rows x) {
  Fill(stream, x, [=] __device__(size_t row, size_t i) {
    const float value = RowAt(x, row)[i];
    if (kind == Gelu::kExact) return value * normcdff(value);
    constexpr float kFactor =
        1.5957691216f;  // 2 sqrt(2 / pi), as (1 + tanh(t)) / 2 is sigmoid(2 t).
    return value * Sigmoid(kFactor * fmaf(0.044715f * value, value * value, value));
  });
}

void SumExperts(cudaStream_t stream, Rows outputs, const float* weights, size_t top_k, Rows out) {
  Fill(stream, out, [=] __device__(size_t row, size_t i) {
    float sum = 0;
    for (size_t choice = row * top_k; choice < (row + 1) * top_k; ++choice) {
      sum = fmaf(weights[choice], RowAt(outputs, choice)[i], sum);
    }
    return sum;
  });
}

void RmsNorm(cudaStream_t stream, Rows x, const float* weight, float eps, Rows out) {
  Launch(RmsNormKernel, {dim3(x.count), kRowThreads}, stream, x, weight, eps, out);
}

void ApplyRope(cudaStream_t stream, Rows cos_sin, size_t head_dim, Rows x) {
  Launch(RopeKernel, {dim3(x.count), kValueThreads}, stream, cos_sin, head_dim, x);
}

void MixResiduals(cudaStream_t stream, const Rows* candidates, size_t count, const float* probe,
                  float eps, Rows out) {
  // The compiler reads the scores four at a time.
  const size_t shared_bytes = RoundUp(count, 4) * sizeof(float);
  Launch(MixResidualsKernel, {dim3(out.count), kRowThreads, shared_bytes}, stream, candidates,
         count, probe, eps, out);
}

void ChooseExperts(cudaStream_t stream, Rows logits, const float* bias, size_t top_k,
                   Choice* choices) {
  Launch(ChooseExpertsKernel, {dim3(logits.count), kRowThreads}, stream, logits, bias, top_k,
         choices);
}

}  // namespace deltafin::cuda
