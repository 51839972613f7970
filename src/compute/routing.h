#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/backend.h"

namespace deltafin {

// The router's choices: top_k for each row, best first.
struct Routes {
  std::vector<uint32_t> experts;
  std::vector<float> weights;
};

// Route reads the scores of this many rows into RAM at a time.
inline constexpr size_t kRoutingBatchRows = 1024;

// For each row of `logits` [rows, experts], chooses the experts with the highest sigmoid(logit) +
// bias. A NaN ranks first, and a tie goes to the lower number. The weights leave out the bias.
// The choice is made on the host, which must wait for it anyway. `logits` are overwritten.
Routes Route(Backend& backend, const RouterShape& shape, Rows logits, std::span<const float> bias);

}  // namespace deltafin
