#pragma once

// The operations that multiply by the spine, cut into batches that fit the scratch memory. The
// contracts are those of Backend.

#include "compute/gpu/context.h"

namespace deltafin::gpu {

void MatMul(const Context& context, const WeightView& weights, const HeadSlices& heads, Rows x,
            Rows out);

void AbsorbQueries(const Context& context, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out);

}  // namespace deltafin::gpu
