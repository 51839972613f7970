#pragma once

// The engine's front door, through which run, chat, batch and serve all go. PrepareRequest turns a
// request in words into one in token ids, and SubmitReply runs that and reports the reply's events.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/images/image_intake.h"
#include "text/reply/reply_parser.h"

namespace deltafin {

// Values for what a request leaves out.
struct RequestDefaults {
  text::RequestOptions options;
  std::optional<text::ReasoningEffort> effort;
};

// What preparing a request needs. It needs no engine, so a prompt can size the engine's memory.
struct Preparation {
  const text::Tokenizer* tokenizer = nullptr;  // May be null if the prompt is token ids.
  const ImageIntake& images;
  RequestDefaults defaults;
  text::RequestOptions overrides;  // Limits and sampling that win over the request's own.
  std::string prefix_scope;
  size_t most_prompt_tokens = SIZE_MAX;
  size_t most_schema_steps = text::grammar::WorkBudget::kMostSteps;
  ImageIntake::MakeRoom make_room;
};

// Hears of the parts of a request that are not honoured. Each function may be left empty.
struct NoticeSink {
  using OnPaths = std::function<void(std::span<const std::string> json_paths)>;
  OnPaths on_left_out;    // Parts of the request that the model does not get.
  OnPaths on_unenforced;  // Fields that the model is shown, but that do not bind its reply.
  // The format or tool choice is at odds with itself. If this is empty, the error is thrown.
  std::function<void(const Error& cause)> on_unconstrained;
};

struct PromptTooLong : Error {
  PromptTooLong(size_t tokens, size_t most);
};

// Completes `chat` in place, encodes it, and compiles its constraints. Sampling is greedy unless it
// has a temperature, and the seed is random unless it has one. Throws PromptTooLong, kUnsupported
// for a strict schema that cannot be enforced, and as EncodePrompt and the intake do.
GenerateRequest PrepareRequest(const Preparation& with, text::ChatRequest& chat,
                               const NoticeSink& notices = {});
// The length of the prompt that PrepareRequest would make.
size_t CountPromptTokens(const Preparation& with, text::ChatRequest chat);
// The request's prompt with one placeholder for each image, in place of the image's rows.
std::vector<TokenId> PromptAsWritten(const GenerateRequest& request);

// One new token, and what it adds to the reply. The references last only for the call.
struct ReplyStep {
  TokenId token = 0;
  std::span<const float> logits;  // Before the logits processor.
  std::span<const text::ReplyEvent> events;
  const text::Reply& so_far;
  bool stops = false;  // The reply has met a stop token or a stop string.
};

struct ReplyResult : GenerateResult {
  text::Reply reply;
  std::vector<text::ReplyEvent> last_events;  // Text that was held back until the end.
  text::FinishReason finish_reason = text::FinishReason::kLength;
  bool met_stop_string = false;
};

// Receives one reply, on the engine's thread. An exception from `on_step` ends the reply.
struct ReplySink {
  std::function<void(const ReplyStep& step)> on_step;
  std::function<void(ReplyResult result)> on_end;
};

// Queues a request that was prepared from `chat`; Engine::Step then feeds the sink. The reply goes
// on from `resumed`: its earlier tokens, which are fewer than its limit and are not reported again.
// The tokenizer must outlive the reply, and if it is null there are no events. Throws like Submit.
void SubmitReply(Engine& engine, const text::Tokenizer* tokenizer, const text::ChatRequest& chat,
                 GenerateRequest request, ReplySink sink, std::span<const TokenId> resumed = {});

// `parser` has seen all of the reply's tokens, or is null.
text::FinishReason FinishReasonOf(Ending ending, const text::ReplyParser* parser);

}  // namespace deltafin
