#include "text/reply/reply.h"

#include <fmt/format.h>

#include <array>

#include "text/json/json_value.h"

namespace deltafin::text {

std::string_view FinishReasonName(FinishReason reason) {
  constexpr std::array kNames = {"stop", "length", "tool_calls"};
  return kNames[static_cast<size_t>(reason)];
}

std::string ReplyToJson(const Reply& reply) {
  std::string json = R"({"role": "assistant", "content": )" + QuoteJson(reply.content);
  if (!reply.reasoning.empty()) json += R"(, "reasoning_content": )" + QuoteJson(reply.reasoning);
  for (const ToolCall& call : reply.tool_calls) {
    json += &call == &reply.tool_calls.front() ? R"(, "tool_calls": [)" : ", ";
    json += fmt::format(
        R"({{"id": {}, "type": "function", "function": {{"name": {}, "arguments": {}}}}})",
        QuoteJson(call.id), QuoteJson(call.name), QuoteJson(call.arguments));
  }
  return json += reply.tool_calls.empty() ? "}" : "]}";
}

}  // namespace deltafin::text
