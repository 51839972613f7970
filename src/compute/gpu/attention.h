#pragma once

// The kinds of attention, cut into batches that fit the scratch memory. The contracts are those of
// Backend.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

void RunKda(const Context& context, const KdaShape& shape, const KdaWeights& weights,
            const KdaInputs& inputs, float* state, Rows out);

void Attend(const Context& context, const MlaShape& shape, Rows queries, size_t first_position,
            std::span<const float* const> blocks, Rows out);

void AttendToChosen(const Context& context, const MlaShape& shape, Rows queries, Rows chosen,
                    std::span<const float* const> blocks, Rows out);

void AttendToAll(const Context& context, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out);

}  // namespace deltafin::gpu
