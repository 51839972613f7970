#pragma once

#include "text/reply/reply.h"

namespace deltafin::text {

// Turns a reply into a message of the next request's history.
inline ChatMessage ReplyToMessage(const Reply& reply) {
  return {.role = ChatRole::kAssistant,
          .content = {{reply.content}},
          .reasoning = reply.reasoning,
          .tool_calls = reply.tool_calls};
}

}  // namespace deltafin::text
