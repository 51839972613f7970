#pragma once

#include <cstddef>
#include <vector>

#include "compute/backend.h"
#include "format/config/config.h"

namespace deltafin {

struct PassSize {
  size_t rows = 0;
  size_t logit_rows = 0;
  bool tentative = false;
  bool operator==(const PassSize&) const = default;
};

// The activations of one pass. The four groups are never live together, and share their memory.
struct Workspace {
  Rows sum;                 // The running sum of the sublayers' results.
  std::vector<Rows> saved;  // The sum at the start of each block of layers.
  Rows in;                  // A sublayer's input.
  Rows out;                 // Its result.

  struct Kda {
    KdaInputs inputs;
    Rows low_rank;
    Rows heads;
    Rows tentative_state;
  } kda;

  struct Mla {
    Rows low_rank;
    Rows queries;
    Rows latents;
    Rows absorbed;  // These two are the widest of all, so they hold only a batch of rows.
    Rows attended;
    Rows heads;
    Rows gate;
  } mla;

  struct FeedForward {
    Rows gate, up;  // As wide as the dense layer or the shared experts, whichever is wider.
    Rows router_logits;
    Rows expert_in;
    Rows expert_outs;  // top_k rows for each row.
    Rows expert_sum;
  } feed_forward;

  Rows logits;

  size_t bytes = 0;

  // The same memory, for a pass that has lost rows.
  Workspace Shortened(const PassSize& size, size_t top_k) const;

  // With null `memory` only `bytes` is of use.
  static Workspace LayOut(const ModelConfig& config, const PassSize& size, float* memory);
};

}  // namespace deltafin
