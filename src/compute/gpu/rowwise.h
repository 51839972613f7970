#pragma once

// The operations that work along rows. The contracts are those of Backend.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

// The arguments of the kernel, but for its rows.
MapArguments ArgumentsOf(const MapOp& op);

void Write(const Context& context, std::span<const float> from, Rows to);
void Read(const Context& context, Rows from, std::span<float> to);
void Map(const Context& context, const MapOp& op, Rows in, Rows out);
// It chooses `lanes`, and takes any number of tokens.
void Normalize(const Context& context, NormalizeArguments arguments);
void LayerNorm(const Context& context, Rows x, const float* weight, const float* bias, float eps,
               Rows out);
void ApplyRope(const Context& context, Rows cos_sin, size_t head_dim, Rows x);
void MixResiduals(const Context& context, std::span<const Rows> candidates, const float* probe,
                  float eps, Rows out);
void SumExperts(const Context& context, Rows outputs, std::span<const float> weights, Rows out);

}  // namespace deltafin::gpu
