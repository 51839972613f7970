#pragma once

// Backend's element-wise and row-wise operations. The GPU must be able to reach every pointer.

#include <cuda_runtime_api.h>

#include <cstddef>

#include "compute/backend.h"

namespace deltafin::cuda {

void Map(cudaStream_t stream, const MapOp& op, Rows in, Rows out);
void SumExperts(cudaStream_t stream, Rows outputs, const float* weights, size_t top_k, Rows out);
void RmsNorm(cudaStream_t stream, Rows x, const float* weight, float eps, Rows out);
void ApplyRope(cudaStream_t stream, Rows cos_sin, size_t head_dim, Rows x);
void MixResiduals(cudaStream_t stream, const Rows* candidates, size_t count, const float* probe,
                  float eps, Rows out);

}  // namespace deltafin::cuda
