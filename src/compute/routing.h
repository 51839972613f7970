#pragma once

#include <cstdint>
#include <span>

#include "tensor/layer_shapes.h"

namespace deltafin::cpu {

// Backend::Route for one row. `experts` and `weights` hold top_k values.
void RouteRow(const RouterShape& shape, const float* logits, const float* bias,
              std::span<uint32_t> experts, std::span<float> weights);

}  // namespace deltafin::cpu
