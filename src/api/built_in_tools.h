#pragma once

// Tools that a client runs, but declares by their type alone, since OpenAI's or Anthropic's own
// models know them by heart. K3 does not, so it is given a description and a schema.

#include <optional>
#include <string_view>

#include "text/chat/tool_declarations.h"

namespace deltafin::api {

// The form of a built-in tool's items in Responses, which are TYPE_call and TYPE_call_output.
struct BuiltInItems {
  std::string_view type;
  std::string_view key;       // The member of the call item that holds the arguments.
  std::string_view defaults;  // JSON: required arguments that the model may omit.
};

// Look up by a tool's type, or by its call item's. Null if no built-in tool has it.
const BuiltInItems* FindBuiltInTool(std::string_view type);
const BuiltInItems* FindBuiltInCall(std::string_view item_type);

// Declare a built-in tool as a function. Nothing if `tool` is of another type, or is hosted.
std::optional<text::DeclaredTool> DeclareResponsesBuiltIn(const text::JsonField& tool);
std::optional<text::DeclaredTool> DeclareMessagesBuiltIn(const text::JsonField& tool);

}  // namespace deltafin::api
