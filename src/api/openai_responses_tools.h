#pragma once

// The tools of a request to /v1/responses.

#include <string>
#include <vector>

#include "api/tool_set.h"

namespace deltafin {

enum class Deferral { kHonoured, kIgnored };

// Defines and offers each of a list of tools. Returns the model's names for them.
std::vector<std::string> AddResponsesTools(const JsonField& list, Deferral deferral, ToolSet& tools,
                                           ChatRequest& request);

// The `tools` of a `configuration_update`.
void UpdateResponsesTools(const JsonField& update, ToolSet& tools, ChatRequest& request);

ToolChoice ReadResponsesToolChoice(const JsonField& field, const ToolSet& tools);

}  // namespace deltafin
