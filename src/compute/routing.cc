#include "compute/routing.h"

#include <algorithm>
#include <cmath>

namespace deltafin::cpu {
namespace {

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

bool Outranks(float a, float b) { return std::isnan(a) ? !std::isnan(b) : a > b; }

}  // namespace

void RouteRow(const RouterShape& shape, const float* logits, const float* bias,
              std::span<uint32_t> experts, std::span<float> weights) {
  // An insertion sort of the best so far, whose biased scores are kept in `weights`.
  for (uint32_t expert = 0; expert < shape.experts; ++expert) {
    const float score = Sigmoid(logits[expert]) + bias[expert];
    size_t rank = std::min<size_t>(expert, shape.top_k);
    for (; rank > 0 && Outranks(score, weights[rank - 1]); --rank) {
      if (rank == shape.top_k) continue;
      experts[rank] = experts[rank - 1];
      weights[rank] = weights[rank - 1];
    }
    if (rank == shape.top_k) continue;
    experts[rank] = expert;
    weights[rank] = score;
  }

  float total = 0;
  for (size_t rank = 0; rank < shape.top_k; ++rank) {
    weights[rank] = Sigmoid(logits[experts[rank]]);
    total += weights[rank];
  }
  const float divisor = shape.renormalize ? total + 1e-20f : 1;
  for (float& weight : weights) weight = weight / divisor * shape.scale;
}

}  // namespace deltafin::cpu
