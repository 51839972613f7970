#pragma once

// Tools that a client runs, but declares by their type alone, since OpenAI's or Anthropic's own
// models know them by heart. K3 does not, so it is given a description and a schema.

#include <optional>
#include <string_view>

#include "text/chat/tool_declarations.h"

namespace deltafin::api {

// In Responses each has items of its own: TYPE_call and TYPE_call_output.
struct BuiltInItems {
  std::string_view type;
  std::string_view key;       // Of the call's member that holds the arguments.
  std::string_view defaults;  // JSON: what that must have though the model may not give it.
};

// Both are null if there is no such tool.
const BuiltInItems* FindBuiltInTool(std::string_view type);
const BuiltInItems* FindBuiltInCall(std::string_view item_type);

// Nothing unless the tool is one of those.
std::optional<text::DeclaredTool> DeclareResponsesBuiltIn(const text::JsonField& tool);
std::optional<text::DeclaredTool> DeclareMessagesBuiltIn(const text::JsonField& tool);

}  // namespace deltafin::api
