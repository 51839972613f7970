#pragma once

#include <optional>

#include "api/tool_set.h"

namespace deltafin::api {

// The latest of what `configuration_update` items have set.
struct UpdatedSettings {
  std::optional<text::JsonField> effort;
  std::optional<text::JsonField> format;
};

// Whether an item is reasoning or text of the assistant's that stops short of its end.
bool IsCutOffPiece(const text::JsonField& item);

// Adds the `input` of a request to /v1/responses to the request's messages and tools.
UpdatedSettings ReadResponsesInput(const text::JsonField& input, ToolSet& tools,
                                   text::ChatRequest& request);

}  // namespace deltafin::api
