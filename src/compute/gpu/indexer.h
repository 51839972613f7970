#pragma once

// How sparse attention finds its positions. The contracts are those of Backend.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

void ScorePositions(const Context& context, const MlaShape& shape, Rows queries, Rows gates,
                    size_t first_position, std::span<const float* const> blocks, Rows scores);

void ChoosePositions(const Context& context, Rows scores, size_t first_position, Rows chosen);

}  // namespace deltafin::gpu
