#pragma once

// The operations that multiply by weights, cut into batches that fit the scratch memory. The
// contracts are those of Backend.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

void MatMul(const Context& context, const WeightView& weights, const HeadSlices& heads, Rows x,
            Rows out);

void RunExperts(const Context& context, const Activation& activation,
                std::span<const ExpertJob> jobs, size_t top_k, Rows x, Rows out);

void AbsorbQueries(const Context& context, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out);

}  // namespace deltafin::gpu
