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

__device__ float ApplyGelu(Gelu kind, float x) {
  if (kind == Gelu::kExact) return x * normcdff(x);
  // 2 sqrt(2 / pi), because (1 + tanh(t)) / 2 is sigmoid(2 t).
  constexpr float kFactor = 1.5957691216f;
  return x * Sigmoid(kFactor * fmaf(0.044715f * x, x * x, x));
}

// The new value of out[i].
__device__ float MapValue(const MapOp& op, const float* in, const float* out, size_t i) {
  switch (op.kind) {
    case MapOp::Kind::kCopy:
      return in[i];
    case MapOp::Kind::kZero:
      return 0;
    case MapOp::Kind::kRoundToBf16: {
      const uint32_t first = __bfloat16_as_ushort(__float2bfloat16_rn(in[2 * i]));
      const uint32_t second = __bfloat16_as_ushort(__float2bfloat16_rn(in[2 * i + 1]));
      return __uint_as_float(first | second << 16);
    }
    case MapOp::Kind::kAdd:
      return out[i] + in[i];
    case MapOp::Kind::kSigmoid:
      return Sigmoid(out[i]);
    case MapOp::Kind::kGate:
      return out[i] * Sigmoid(in[i]);
    case MapOp::Kind::kActivate:
      return Activate(op.activation, out[i], in[i]);
    case MapOp::Kind::kGelu:
      return ApplyGelu(op.gelu, out[i]);
  }
  return 0;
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

}  // namespace

void Map(cudaStream_t stream, const MapOp& op, Rows in, Rows out) {
  Fill(stream, out, [=] __device__(size_t row, size_t i) {
    return MapValue(op, RowAt(in, row), RowAt(out, row), i);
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

}  // namespace deltafin::cuda
