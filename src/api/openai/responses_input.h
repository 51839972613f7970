#pragma once

#include <optional>

#include "api/tool_set.h"

namespace deltafin {

// The latest of what `configuration_update` items have set.
struct UpdatedSettings {
  std::optional<JsonField> effort;
  std::optional<JsonField> format;
};

// Whether an item is reasoning or text of the assistant's that stops short of its end.
bool IsCutOffPiece(const JsonField& item);

// Adds the `input` of a request to /v1/responses to the request's messages and tools.
UpdatedSettings ReadResponsesInput(const JsonField& input, ToolSet& tools, ChatRequest& request);

}  // namespace deltafin
