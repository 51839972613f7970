#pragma once

// Spreads attention over threads. The contracts are those of Backend.

#include <span>

#include "compute/backend.h"
#include "compute/cpu/context.h"

namespace deltafin::cpu {

void AbsorbQueries(const Context& context, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out);

void Attend(const Context& context, const MlaShape& shape, Rows absorbed_queries,
            size_t first_position, std::span<const float* const> blocks, Rows out);

void AttendToChosen(const Context& context, const MlaShape& shape, Rows absorbed_queries,
                    Rows chosen, std::span<const float* const> blocks, Rows out);

void AttendToAll(const Context& context, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out);

}  // namespace deltafin::cpu
