#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace deltafin {

// The filters apply in this order, each to what the one before has left.
struct Sampling {
  double temperature = 0;  // 0 is greedy, and then nothing else matters.
  size_t top_k = 0;        // 0 keeps all.
  double top_p = 1;
  double min_p = 0;  // A share of the likeliest token's probability.
  uint64_t seed = 0;
};

// Chooses the token for `position` from logits that are finite or, if ruled out, minus infinity.
// The randomness comes from the seed and the position alone, so a text is the same however its
// tokens are grouped into passes.
TokenId SampleToken(std::span<const float> logits, const Sampling& sampling, size_t position);

}  // namespace deltafin
