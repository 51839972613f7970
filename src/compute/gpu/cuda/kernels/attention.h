#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "compute/backend.h"

namespace deltafin::cuda {

// As in Backend.
void AbsorbQueries(cudaStream_t stream, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out);

// As in Backend, with `blocks` in device memory. It takes as many queries and blocks at a time as
// `scratch` has room for.
void Attend(cudaStream_t stream, std::span<std::byte> scratch, const MlaShape& shape, Rows queries,
            size_t first_position, const float* const* blocks, Rows out);

// As in Backend.
void AttendToAll(cudaStream_t stream, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out);

}  // namespace deltafin::cuda
