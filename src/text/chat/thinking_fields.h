#pragma once

#include <optional>

#include "text/chat/chat_request.h"

namespace deltafin::text {

// What an API has of its own, beside the spellings that clients send to any of them.
struct OwnThinking {
  std::optional<JsonField> effort;  // It comes before the other fields of effort.
  bool is_on_by_default = true;
};

// Sets the request's effort, and how much of that it has stated. Its messages must have been read.
void ReadThinking(const JsonField& body, const OwnThinking& own, ChatRequest& request);

// The budget of thinking tokens, under any of its names. -1 gives SIZE_MAX.
std::optional<size_t> ReadThinkingBudget(const JsonField& body);

// Gives the request that effort, unless it has stated another, or that it thinks.
void ApplyDefaultEffort(ReasoningEffort effort, ChatRequest& request);

}  // namespace deltafin::text
