#pragma once

#include <optional>

#include "text/chat/chat_request.h"

namespace deltafin::text {

// One API's own thinking settings, beside the fields that clients send to any API.
struct OwnThinking {
  std::optional<JsonField> effort;  // Wins over the other fields that give an effort.
  bool is_on_by_default = true;
};

// Sets the request's `effort` and `stated_thinking`. Its messages must have been read.
void ReadThinking(const JsonField& body, const OwnThinking& own, ChatRequest& request);

// The budget of thinking tokens, under any of its names. -1 gives SIZE_MAX.
std::optional<size_t> ReadThinkingBudget(const JsonField& body);

// Sets the effort unless the request has stated one. A request that asks to think gets at least
// low.
void ApplyDefaultEffort(ReasoningEffort effort, ChatRequest& request);

}  // namespace deltafin::text
