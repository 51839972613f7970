#pragma once

// The front door as run and chat use it: one reply at a time, with notices and progress on stderr.

#include "engine/requests.h"

namespace deltafin::cli {

// Mends the chat's history, and calls PrepareRequest.
GenerateRequest PrepareWithNotices(const Preparation& with, text::ChatRequest& chat);

// Calls SubmitReply, and steps the engine until the reply ends. A reply's failure is in the result.
ReplyResult AwaitReply(Engine& engine, const text::Tokenizer* tokenizer,
                       const text::ChatRequest& chat, GenerateRequest request,
                       const std::function<void(const ReplyStep&)>& on_step);

}  // namespace deltafin::cli
