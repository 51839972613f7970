#pragma once

// Scalar functions and fixed-order reductions.

#include "compute/gpu/cuda/kernels/launch.cuh"
#include "tensor/layer_shapes.h"
#include "tensor/views.h"

namespace deltafin::cuda {

__device__ inline float* RowAt(const Rows& rows, size_t index) {
  return rows.data + index * rows.stride;
}

__device__ inline float4 LoadFour(const float* values) {
  return *reinterpret_cast<const float4*>(values);
}

__device__ inline float AddDot(float4 a, float4 b, float sum) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

__device__ inline void AddScaled(float factor, float4 x, float4& sum) {
  sum = {fmaf(factor, x.x, sum.x), fmaf(factor, x.y, sum.y), fmaf(factor, x.z, sum.z),
         fmaf(factor, x.w, sum.w)};
}

__device__ inline float Sigmoid(float x) { return 1 / (1 + expf(-x)); }

__device__ inline float Activate(const Activation& activation, float gate, float up) {
  if (activation.kind == Activation::Kind::kSilu) return gate * Sigmoid(gate) * up;
  return activation.gate_cap * tanhf(gate / activation.gate_cap) * Sigmoid(gate) *
         (activation.up_cap * tanhf(up / activation.up_cap));
}

// Each of kLanes neighbouring lanes gets their sum, with the same bits.
template <int kLanes = kWarpLanes>
__device__ float SumOverLanes(float value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <int kLanes = kWarpLanes, typename T>
__device__ T MaxOverLanes(T value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

}  // namespace deltafin::cuda
