#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "compute/backend.h"

namespace deltafin::cuda {

// The functions here have the contracts of Backend's methods of the same names.
void AbsorbQueries(cudaStream_t stream, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out);

// `blocks` is in device memory. Queries and blocks are batched to fit `scratch`.
void Attend(cudaStream_t stream, std::span<std::byte> scratch, const MlaShape& shape, Rows queries,
            size_t first_position, const float* const* blocks, Rows out);

void AttendToAll(cudaStream_t stream, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out);

}  // namespace deltafin::cuda
