#pragma once

// The `system`, `tools` and `messages` of a request to /v1/messages.

#include <optional>

#include "api/tool_set.h"

namespace deltafin::api {

// Fills in the request's messages and tools. Returns the effort that a system message set last.
std::optional<text::JsonField> ReadMessagesHistory(const text::JsonField& body, ToolSet& tools,
                                                   text::ChatRequest& request);

}  // namespace deltafin::api
