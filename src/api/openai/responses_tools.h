#pragma once

// The tools of a request to /v1/responses.

#include <string>
#include <vector>

#include "api/tool_set.h"

namespace deltafin::api {

// A tool that the history loads is deferred no longer, and is left out where a declared one would
// be refused.
enum class ToolSource { kDeclaration, kHistory };

// Defines and offers each of a list of tools. Returns the model's names for them.
std::vector<std::string> AddResponsesTools(const text::JsonField& list, ToolSource source,
                                           ToolSet& tools, text::ChatRequest& request);

// The `tools` of a `configuration_update`.
void UpdateResponsesTools(const text::JsonField& update, ToolSet& tools,
                          text::ChatRequest& request);

text::ToolChoice ReadResponsesToolChoice(const text::JsonField& field, const ToolSet& tools);

}  // namespace deltafin::api
