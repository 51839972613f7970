#pragma once

// Between a request in words and a generation in ids.

#include "engine/generation.h"
#include "engine/image_intake.h"
#include "text/chat_format.h"
#include "text/reply_parser.h"

namespace deltafin {

// For the limits and the sampling: each that `overrides` has wins.
void Override(RequestOptions& options, const RequestOptions& overrides);

// For what a request leaves out.
struct RequestDefaults {
  RequestOptions options;
  std::optional<ReasoningEffort> effort;
};
void FillIn(ChatRequest& request, const RequestDefaults& defaults);

// What becomes of a format or a choice of tools that is at odds with itself. The second also gives
// notices on what is passed over. Both throw for a strict schema that cannot be enforced.
enum class Unenforceable { kThrows, kIsOnlyAskedFor };

// Bounds on the work for a request that may be of any size.
struct PreparationLimits {
  size_t prompt_tokens = SIZE_MAX;
  size_t schema_steps = grammar::WorkBudget::kMostSteps;
};

struct PromptTooLong : Error {
  PromptTooLong(size_t tokens, size_t most);
};

// Greedy unless it has a temperature, and then with a random seed unless it has one. Without a
// tokenizer its prompt must be ids. Throws PromptTooLong, and as EncodePrompt and the intake do.
Generation MakeGeneration(const Tokenizer* tokenizer, const ImageIntake& intake,
                          const ChatRequest& request, Unenforceable unenforceable,
                          const PreparationLimits& limits = {});

// The prompt's length once each image's placeholder has become that image's rows.
size_t CountRows(const EncodedPrompt& prompt, std::span<const PromptImage> images);

// The paths of the request's fields that the model is shown, but that do not bind its reply.
std::vector<std::string> ListUnenforced(const ChatRequest& request, const Generation& generation);

// Its prompt as it was written, with one placeholder for each image.
std::vector<TokenId> PromptAsWritten(const Generation& generation);

// Makes it go on from those tokens of its reply, which are fewer than its limit, and end nothing.
void ResumeFrom(std::span<const TokenId> begun, Generation& generation);

// `parser` has seen the outcome's tokens, if there is one.
FinishReason FinishReasonOf(const Outcome& outcome, const ReplyParser* parser);

}  // namespace deltafin
