#include "api/anthropic_request.h"

#include "api/request_fields.h"
#include "base/fail.h"
#include "text/request_options.h"

namespace deltafin {
namespace {

using Type = JsonValue::Type;

// Claude Code begins its system prompt with such a line. It differs in each request, and so would
// keep any saved prefix from matching.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

// K3 has efforts where Anthropic has budgets.
constexpr int64_t kLeastHighBudget = 4096;
constexpr int64_t kLeastMaxBudget = 16384;

std::string ReadImageUrl(const JsonField& source) {
  const std::string& type = source["type"].String();
  if (type != "base64")
    source["type"].Refuse("base64, since Deltafin fetches no URL and stores no file");
  return "data:;base64," + source["data"].String();
}

ContentPart ReadPart(const JsonField& block) {
  const std::string& type = block["type"].String();
  if (type == "image") return {ReadImageUrl(block["source"]), /*is_image=*/true};
  if (type == "tool_reference") return {block["tool_name"].String()};
  if (type == "document" && block["source"]["type"].String() == "text")
    return {block["source"]["data"].String()};
  if (type != "text") block["type"].Refuse("one of text, image, thinking, tool_use, tool_result");
  return {block["text"].String()};
}

std::vector<ContentPart> ReadParts(const JsonField& content) {
  if (content.Is(Type::kString)) return {{content.String()}};
  std::vector<ContentPart> parts;
  for (const JsonField& block : content.Items()) parts.push_back(ReadPart(block));
  return parts;
}

std::vector<ContentPart> ReadSystem(const JsonField& system) {
  std::vector<ContentPart> parts = ReadParts(system);
  for (ContentPart& part : parts) {
    if (!part.text.starts_with(kBillingLine)) continue;
    part.text.erase(0, part.text.find_first_not_of("\r\n", part.text.find('\n')));
  }
  std::erase_if(parts, [](const ContentPart& part) { return part.text.empty() && !part.is_image; });
  return parts;
}

ChatMessage ReadAssistant(const JsonField& content) {
  if (content.Is(Type::kString)) return {ChatRole::kAssistant, ReadParts(content)};
  ChatMessage message = {ChatRole::kAssistant};
  for (const JsonField& block : content.Items()) {
    const std::string& type = block["type"].String();
    if (type == "thinking") {
      message.reasoning += block["thinking"].String();
    } else if (type == "tool_use") {
      if (!block["input"].Is(Type::kObject)) block["input"].Refuse("an object");
      message.tool_calls.push_back(
          {block["id"].String(), block["name"].String(), SpacedJson(block["input"].value())});
    } else if (type != "redacted_thinking") {
      message.content.push_back(ReadPart(block));
    }
  }
  return message;
}

// Each result is a message of its own, and what else the user says comes after them.
void ReadUser(const JsonField& content, std::vector<ChatMessage>& messages) {
  if (content.Is(Type::kString)) return messages.push_back({ChatRole::kUser, ReadParts(content)});
  ChatMessage rest = {ChatRole::kUser};
  for (const JsonField& block : content.Items()) {
    if (block["type"].String() != "tool_result") {
      rest.content.push_back(ReadPart(block));
      continue;
    }
    messages.push_back({.role = ChatRole::kTool,
                        .content = ReadParts(block["content"]),
                        .tool_call_id = block["tool_use_id"].String()});
  }
  if (!rest.content.empty()) messages.push_back(std::move(rest));
}

std::vector<ChatMessage> ReadMessages(const JsonField& body) {
  std::vector<ChatMessage> messages;
  if (std::vector<ContentPart> system = ReadSystem(body["system"]); !system.empty()) {
    messages.push_back({ChatRole::kSystem, std::move(system)});
  }
  const std::vector<JsonField> items = body["messages"].Items();
  if (items.empty()) body["messages"].Refuse("at least one message");
  for (const JsonField& item : items) {
    const std::string& role = item["role"].String();
    if (!item["content"].present()) item["content"].Refuse("a string or an array of blocks");
    if (role == "user") {
      ReadUser(item["content"], messages);
    } else if (role == "assistant") {
      messages.push_back(ReadAssistant(item["content"]));
    } else if (role == "system") {
      messages.push_back({ChatRole::kSystem, ReadParts(item["content"])});
    } else {
      item["role"].Refuse("user or assistant");
    }
  }
  if (messages.empty()) items.front()["content"].Refuse("at least one block");
  return messages;
}

ToolChoice ReadAnthropicToolChoice(const JsonField& field) {
  using enum ToolChoice::Kind;
  const std::string type = field.present() ? field["type"].String() : "auto";
  if (type == "tool") return {kNamed, field["name"].String()};
  if (type == "any") return {kRequired};
  if (type != "auto" && type != "none") field["type"].Refuse("one of auto, any, tool, none");
  return {type == "none" ? kNone : kAuto};
}

// As in Anthropic's API, there is no thinking unless it is asked for.
ReasoningEffort ReadEffort(const JsonField& body) {
  const JsonField thinking = body["thinking"];
  const std::string type = thinking.present() ? thinking["type"].String() : "disabled";
  if (type == "disabled") return ReasoningEffort::kNone;
  if (type != "enabled" && type != "adaptive")
    thinking["type"].Refuse("one of enabled, adaptive, disabled");
  if (const JsonField effort = body["output_config"]["effort"]; effort.present())
    return ReadReasoningEffort(effort);
  const JsonField budget = thinking["budget_tokens"];
  const int64_t tokens = budget.present() ? budget.Integer(0, INT32_MAX) : kLeastMaxBudget;
  if (tokens < kLeastHighBudget) return ReasoningEffort::kLow;
  return tokens < kLeastMaxBudget ? ReasoningEffort::kHigh : ReasoningEffort::kMax;
}

ResponseFormat ReadOutputFormat(const JsonField& format) {
  if (!format.present()) return {};
  if (format["type"].String() != "json_schema") format["type"].Refuse("json_schema");
  if (!format["schema"].Is(Type::kObject)) format["schema"].Refuse("an object");
  return {ResponseFormat::Kind::kJsonSchema, format["schema"].value()};
}

}  // namespace

ChatRequest ReadMessagesPrompt(const JsonField& body) {
  RefuseFields(body, {"mcp_servers", "container"}, "tools run on the client");
  ChatRequest chat = {.messages = ReadMessages(body), .tools = {Type::kArray}};
  // A tool without a schema is one that Anthropic hosts, or whose schema only its models know.
  for (const JsonField& tool : body["tools"].Items()) {
    if (tool["input_schema"].present())
      chat.tools.items.push_back(ToFunctionTool(tool, "input_schema"));
  }
  chat.tool_choice = ReadAnthropicToolChoice(body["tool_choice"]);
  RequireToolsForChoice(chat, body["tool_choice"]);
  chat.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].IsTrue();
  chat.response_format =
      ReadOutputFormat(body["output_config"]["format"].Or(body["output_format"]));
  chat.effort = ReadEffort(body);
  return chat;
}

ApiRequest ParseMessagesRequest(const JsonField& body) {
  ChatRequest chat = ReadMessagesPrompt(body);
  if (chat.messages.back().role == ChatRole::kAssistant) {
    Fail(ErrorKind::kUnsupported,
         "`messages` ends with the assistant's, and continuing a reply is not supported; end with "
         "the user's");
  }
  chat.options = ReadRequestOptions(body, {.limit = "max_tokens", .stop = "stop_sequences"});
  if (chat.options.answers > 1) body["n"].Refuse("1");
  return MakeApiRequest(body, std::move(chat));
}

}  // namespace deltafin
