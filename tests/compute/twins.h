#pragma once

// A plain reference implementation of each operation of Backend, in double precision.

#include <cstdint>
#include <span>
#include <vector>

#include "compute/host_data.h"
#include "tensor/layer_shapes.h"

namespace deltafin::twin {

Estimates Add(const Estimates& x, const Estimates& sum);
Estimates GateWithSigmoid(const Estimates& gate, const Estimates& x);
Estimates Activate(const Activation& activation, const Estimates& gate, const Estimates& up);
Estimates ApplyGelu(Gelu kind, const Estimates& x);
Estimates ApplyRope(const Estimates& cos_sin, size_t head_dim, const Estimates& x);
Estimates RmsNorm(const Estimates& x, const HostRows& weight, float eps);
Estimates LayerNorm(const Estimates& x, const HostRows& weight, const HostRows& bias, float eps);
Estimates MixResiduals(std::span<const HostRows> candidates, const HostRows& probe, float eps);

Estimates MatMul(const HostMatrix& weights, const Estimates& x);

struct KdaData {
  HostRows conv;                          // [3 * conv_taps, width]
  HostRows decay_rate, decay_bias, norm;  // One row each.
  HostRows q, k, v, decay, beta;
};

// `state` is one row.
Estimates RunKda(const KdaShape& shape, const KdaData& data, Estimates& state);

Estimates AbsorbQueries(const MlaShape& shape, const HostMatrix& expansion,
                        const Estimates& queries);
// The queries belong to the last rows of the cache.
Estimates Attend(const MlaShape& shape, const Estimates& queries, const HostRows& cache);
// The same holds here, and what a row does not see scores zero.
Estimates ScorePositions(const MlaShape& shape, const HostRows& queries, const HostRows& gates,
                         const HostRows& cache);
// The last row sees all of its scores, and each other one fewer than the next.
Positions ChoosePositions(const HostRows& scores, size_t count);
Estimates AttendToChosen(const MlaShape& shape, const Estimates& queries, const Positions& chosen,
                         const HostRows& cache);
Estimates AttendToAll(size_t head_dim, const HostRows& queries, const HostRows& keys,
                      const HostRows& values);
Estimates ExpandValues(const MlaShape& shape, const HostMatrix& expansion,
                       const Estimates& latents);

struct Routes {
  std::vector<uint32_t> experts;
  Estimates weights;  // [rows, top_k]
};

Routes Route(const RouterShape& shape, const HostRows& logits, const HostRows& bias);

struct Expert {
  HostMatrix gate, up, down;
};

// Choice c falls on experts[routes[c]].
Estimates RunExperts(const Activation& activation, std::span<const Expert> experts,
                     std::span<const uint32_t> routes, const Estimates& x);
// `weights` is [rows, top_k].
Estimates SumExperts(const Estimates& outputs, const HostRows& weights);

}  // namespace deltafin::twin
