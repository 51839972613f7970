#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "compute/backend.h"

namespace deltafin::cuda {

// As in Backend. It takes as many rows at a time as `scratch` has room for.
void RunKda(cudaStream_t stream, std::span<std::byte> scratch, const KdaShape& shape,
            const KdaWeights& weights, const KdaInputs& inputs, float* state, Rows out);

}  // namespace deltafin::cuda
