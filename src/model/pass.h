#pragma once

// The engine's one operation: run these rows of these sequences through all layers.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "base/token.h"
#include "model/sequence_state.h"

namespace deltafin {

struct InputRow {
  TokenId token = 0;
  std::span<const float> embedding;  // If not empty, it stands in for the token's.
};

// The next rows of one sequence: a prefill chunk, a decoded token, or a token with its drafts. The
// lists of rows count from the segment's first, and ascend.
struct Segment {
  SequenceState* state = nullptr;
  std::vector<InputRow> rows;
  std::vector<size_t> logit_rows;
  std::vector<size_t> copy_state_after_rows;
  // For speculative decoding: leaves the state as it was, until Model::Commit accepts some rows.
  bool tentative = false;
  // If requested, the segment's rows drop out at the next layer, and the others go on.
  const Cancellation* cancellation = nullptr;
  // Gets top_k experts, best first, for each row.
  std::function<void(size_t layer, std::span<const uint32_t> routes)> on_routes;
  uint64_t sequence = 0;  // Names the sequence from pass to pass, for heat. It changes no result.
};

struct PassRequest {
  std::vector<Segment> segments;               // At most one for each sequence.
  std::vector<size_t> tap_layers;              // Whose outputs a drafter wants, ascending.
  const Cancellation* cancellation = nullptr;  // Stops the whole pass, within a layer.
  std::function<void(size_t layer, double share_done)> on_progress;
};

// Everything is in the order of the segments that stayed, and then of their rows.
struct PassResult {
  std::vector<float> logits;             // [logit rows, vocab]
  std::vector<std::vector<float>> taps;  // The running sum after each tap layer: [rows, hidden].
  Buffer taps_reserve;                   // Counts `taps` against the RAM budget.
  std::vector<SequenceState> state_copies;
  std::vector<bool> dropped;  // For each segment of the request.
};

}  // namespace deltafin
