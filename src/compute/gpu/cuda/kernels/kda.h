#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "compute/backend.h"

namespace deltafin::cuda {

// Implements Backend::RunKda, in batches of as many rows as `scratch` has room for.
void RunKda(cudaStream_t stream, std::span<std::byte> scratch, const KdaShape& shape,
            const KdaWeights& weights, const KdaInputs& inputs, float* state, Rows out);

}  // namespace deltafin::cuda
