#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_request.h"

namespace deltafin::text {

enum class FinishReason { kStop, kLength, kToolCalls };

// Returns "stop", "length" or "tool_calls".
std::string_view FinishReasonName(FinishReason reason);

// One step of a streamed reply.
struct ReplyEvent {
  enum class Kind {
    kReasoning,
    kReasoningWasContent,  // All reasoning so far is withdrawn, and comes again as content.
    kContent,
    kCallBegun,      // `text` is the tool's name.
    kArguments,      // `text` is the next piece of the call's JSON arguments.
    kCallCompleted,  // Never comes for a call that was cut off.
  };

  Kind kind;
  std::string text;  // Valid UTF-8.
  size_t call = 0;   // For the last three kinds, an index into Reply::tool_calls.
};

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> tool_calls;
};

// Formats an OpenAI assistant message. `reasoning_content` and `tool_calls` are left out if empty.
std::string ReplyToJson(const Reply& reply);

}  // namespace deltafin::text
