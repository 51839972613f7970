#pragma once

// Between a request in words and a generation in ids.

#include "engine/generate.h"
#include "engine/images/image_intake.h"
#include "text/chat/chat_format.h"
#include "text/reply/reply_parser.h"

namespace deltafin {

// For the limits and the sampling: each that `overrides` has wins.
void Override(text::RequestOptions& options, const text::RequestOptions& overrides);

// For what a request leaves out.
struct RequestDefaults {
  text::RequestOptions options;
  std::optional<text::ReasoningEffort> effort;
};
void FillIn(text::ChatRequest& chat, const RequestDefaults& defaults);

// What becomes of a format or a choice of tools that is at odds with itself. The second also gives
// notices on what is passed over. Both throw for a strict schema that cannot be enforced.
enum class Unenforceable { kThrows, kIsOnlyAskedFor };

// Bounds on the work for a request that may be of any size.
struct PreparationLimits {
  size_t prompt_tokens = SIZE_MAX;
  size_t schema_steps = text::grammar::WorkBudget::kMostSteps;
};

struct PromptTooLong : Error {
  PromptTooLong(size_t tokens, size_t most);
};

// Greedy unless it has a temperature, and then with a random seed unless it has one. Without a
// tokenizer its prompt must be ids. Throws PromptTooLong, and as EncodePrompt and the intake do.
GenerateRequest MakeGenerateRequest(const text::Tokenizer* tokenizer, const ImageIntake& intake,
                                    const text::ChatRequest& chat, Unenforceable unenforceable,
                                    const PreparationLimits& limits = {});

// The prompt's length once each image's placeholder has become that image's rows.
size_t CountRows(const text::EncodedPrompt& prompt, std::span<const PromptImage> images);

// The paths of the request's fields that the model is shown, but that do not bind its reply.
std::vector<std::string> ListUnenforced(const text::ChatRequest& chat,
                                        const GenerateRequest& request);

// Its prompt as it was written, with one placeholder for each image.
std::vector<TokenId> PromptAsWritten(const GenerateRequest& request);

// Makes it go on from those tokens of its reply, which are fewer than its limit, and end nothing.
void ResumeFrom(std::span<const TokenId> begun, GenerateRequest& request);

// `parser` has seen the outcome's tokens, if there is one.
text::FinishReason FinishReasonOf(const GenerateResult& result, const text::ReplyParser* parser);

}  // namespace deltafin
