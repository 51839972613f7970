#pragma once

// Spreads the indexer of sparse attention over threads. The contracts are those of Backend.

#include <span>

#include "compute/backend.h"
#include "compute/cpu/context.h"

namespace deltafin::cpu {

void ScorePositions(const Context& context, const MlaShape& shape, Rows queries, Rows gates,
                    size_t first_position, std::span<const float* const> blocks, Rows scores);

void ChoosePositions(const Context& context, Rows scores, size_t first_position, Rows chosen);

}  // namespace deltafin::cpu
