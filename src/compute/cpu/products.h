#pragma once

// Spreads matrix products over threads. The contracts are those of Backend.

#include <span>

#include "compute/backend.h"
#include "compute/cpu/context.h"

namespace deltafin::cpu {

void MatMul(const Context& context, const WeightView& weights, const HeadSlices& heads, Rows x,
            Rows out);

void RunExperts(const Context& context, const Activation& activation,
                std::span<const ExpertJob> jobs, size_t top_k, Rows x, Rows out);

void DecodeExperts(const Context& context, std::span<const CodedExpert> experts, std::byte* plain);

}  // namespace deltafin::cpu
