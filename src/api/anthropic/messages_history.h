#pragma once

// The `system`, `tools` and `messages` of a request to /v1/messages.

#include <optional>

#include "api/tool_set.h"

namespace deltafin {

// Fills in the request's messages and tools. Returns the effort that a system message set last.
std::optional<JsonField> ReadMessagesHistory(const JsonField& body, ToolSet& tools,
                                             ChatRequest& request);

}  // namespace deltafin
