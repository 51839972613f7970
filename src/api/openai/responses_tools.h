#pragma once

// The tools of a request to /v1/responses.

#include <string>
#include <vector>

#include "api/tool_set.h"

namespace deltafin::api {

// A tool from the history is never deferred, and if unsupported it is left out, not refused.
enum class ToolSource { kDeclaration, kHistory };

// Defines a list of tools, and offers those that are not deferred. Returns the model's names.
std::vector<std::string> AddResponsesTools(const text::JsonField& list, ToolSource source,
                                           ToolSet& tools, text::ChatRequest& request);

// Applies the `tools` of a `configuration_update` item.
void UpdateResponsesTools(const text::JsonField& update, ToolSet& tools,
                          text::ChatRequest& request);

text::ToolChoice ReadResponsesToolChoice(const text::JsonField& field, const ToolSet& tools);

}  // namespace deltafin::api
