#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/cancellation.h"
#include "engine/images/prompt_image.h"
#include "engine/sampling/logits_processor.h"
#include "engine/sampling/sampler.h"

namespace deltafin {

enum class Ending { kStop, kLength, kCancelled, kFailed };

struct GenerateResult {
  std::vector<TokenId> tokens;
  Ending ending = Ending::kLength;
  std::exception_ptr error;  // With kFailed.
  size_t cached_tokens = 0;  // Of the prompt, which a saved prefix held.
  size_t drafted = 0;        // Guesses that passes checked.
  size_t accepted = 0;
  double first_token_s = 0;
  double decode_s = 0;  // From the first token to the last.

  double DecodeRate() const { return decode_s > 0 ? (tokens.size() - 1) / decode_s : 0; }
};

// Who a generation is for. Clients take turns, and so do the requests of each. Those that have no
// requester run in the order of their arrival.
struct Requester {
  size_t client = 0;
  uint64_t request = 0;
};

// One request to the engine. Its functions are called on the engine's thread.
struct GenerateRequest {
  std::vector<TokenId> prompt;
  std::vector<PromptImage> images;  // In order.
  size_t max_new = SIZE_MAX;        // With 0, the prompt is only computed and saved.
  Sampling sampling;
  LogitsProcessor logits_processor;
  const Cancellation* cancellation = nullptr;
  // Ascending lengths of the prompt at which later prompts are likely to leave it.
  std::vector<size_t> save_at;
  bool saves_ends = true;  // Of the prompt and of the reply.
  // Only requests of the same scope share saved prefixes. It is a digest, or empty.
  std::string prefix_scope;
  Requester requester;

  // Once, with how many tokens of the prompt a saved prefix holds.
  std::function<void(size_t cached_tokens)> on_start;
  std::function<void(double share_done, std::string_view detail)> on_prompt_progress;
  // In order of position and then layer, with the best expert first. It sees every position, so no
  // saved prefix is used.
  std::function<void(size_t position, size_t layer, std::span<const uint32_t> experts)> on_route;
  // Gets each token, a stop token too, and the model's own logits for it. Returns whether to go on.
  std::function<bool(TokenId token, std::span<const float> logits)> on_token;
  std::function<void(GenerateResult outcome)> on_end;

  size_t ImageBytes() const {
    size_t bytes = 0;
    for (const PromptImage& image : images) bytes += image.file->size();
    return bytes;
  }
};

}  // namespace deltafin
