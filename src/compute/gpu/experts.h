#pragma once

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

// As Backend::RunExperts, in batches that fit the scratch memory.
void RunExperts(const Context& context, const Activation& activation,
                std::span<const ExpertJob> jobs, size_t top_k, Rows x, Rows out);

}  // namespace deltafin::gpu
