#include "api/openai_responses_request.h"

#include <fmt/format.h>

#include "api/request_fields.h"
#include "text/request_options.h"

namespace deltafin {
namespace {

using Type = JsonValue::Type;

std::vector<ContentPart> ReadContent(const JsonField& content) {
  if (content.Is(Type::kString)) return {{content.String()}};
  std::vector<ContentPart> parts;
  for (const JsonField& part : content.Items()) {
    const std::string& type = part["type"].String();
    if (type == "input_image") {
      RefuseFields(part, {"file_id"}, "no file is stored, so send a data URL as `image_url`");
      parts.push_back({part["image_url"].String(), /*is_image=*/true});
    } else if (const JsonField text = part["text"].Or(part["refusal"]); text.present()) {
      parts.push_back({text.String()});
    } else {
      part["type"].Refuse("one of input_text, input_image, output_text");
    }
  }
  return parts;
}

std::string JoinTexts(const JsonField& parts) {
  std::string text;
  for (const JsonField& part : parts.Items()) text += part["text"].String();
  return text;
}

// A summary is not what the model thought, and it would imitate one.
std::string ReadReasoning(const JsonField& item) {
  if (std::string text = JoinTexts(item["content"]); !text.empty()) return text;
  const std::string opaque = item["encrypted_content"].StringOrEmpty();
  return opaque.starts_with(kOpaqueReasoningPrefix) ? opaque.substr(kOpaqueReasoningPrefix.size())
                                                    : "";
}

// One of the assistant's turns comes as several items: its reasoning, its text, and its calls.
ChatMessage& TurnFor(std::string_view type, std::vector<ChatMessage>& messages) {
  bool goes_on = !messages.empty() && messages.back().role == ChatRole::kAssistant;
  if (goes_on && type != "function_call") {
    const ChatMessage& turn = messages.back();
    goes_on = type == "message" && turn.content.empty();
  }
  return goes_on ? messages.back() : messages.emplace_back(ChatMessage{ChatRole::kAssistant});
}

void ReadMessage(const JsonField& item, std::vector<ChatMessage>& messages) {
  const std::string& role = item["role"].String();
  std::vector<ContentPart> content = ReadContent(item["content"]);
  if (role == "assistant") {
    TurnFor("message", messages).content = std::move(content);
  } else if (role == "user" || role == "system" || role == "developer") {
    messages.push_back({role == "user" ? ChatRole::kUser : ChatRole::kSystem, std::move(content)});
  } else {
    item["role"].Refuse("one of user, assistant, system, developer");
  }
}

void ReadItem(const JsonField& item, std::vector<ChatMessage>& messages) {
  const std::string type = item["type"].present() ? item["type"].String() : "message";
  if (type == "message") {
    ReadMessage(item, messages);
  } else if (type == "reasoning") {
    TurnFor(type, messages).reasoning = ReadReasoning(item);
  } else if (type == "function_call") {
    TurnFor(type, messages)
        .tool_calls.push_back(
            {item["call_id"].String(), item["name"].String(), item["arguments"].StringOrEmpty()});
  } else if (type == "function_call_output") {
    messages.push_back({.role = ChatRole::kTool,
                        .content = ReadContent(item["output"]),
                        .tool_call_id = item["call_id"].String()});
  } else {
    item["type"].Refuse("one of message, reasoning, function_call, function_call_output");
  }
}

ToolChoice ReadToolChoice(const JsonField& field) {
  using enum ToolChoice::Kind;
  if (field.Is(Type::kObject)) {
    if (field["type"].String() != "function") field["type"].Refuse("function");
    return {kNamed, field["name"].String()};
  }
  if (!field.present() || field.String() == "auto") return {};
  if (field.String() != "none" && field.String() != "required")
    field.Refuse("one of auto, none, required");
  return {field.String() == "none" ? kNone : kRequired};
}

ResponseFormat ReadFormat(const JsonField& format) {
  if (!format.present() || format["type"].String() == "text") return {};
  if (format["type"].String() == "json_object") return {ResponseFormat::Kind::kJsonObject};
  if (format["type"].String() != "json_schema")
    format["type"].Refuse("one of text, json_object, json_schema");
  if (!format["schema"].Is(Type::kObject)) format["schema"].Refuse("an object");
  return {ResponseFormat::Kind::kJsonSchema, format["schema"].value()};
}

ChatRequest ReadChat(const JsonField& body) {
  ChatRequest chat;
  if (const std::string instructions = body["instructions"].StringOrEmpty();
      !instructions.empty()) {
    chat.messages.push_back({ChatRole::kSystem, {{instructions}}});
  }
  if (const JsonField input = body["input"]; input.Is(Type::kString)) {
    chat.messages.push_back({ChatRole::kUser, {{input.String()}}});
  } else {
    for (const JsonField& item : input.Items()) ReadItem(item, chat.messages);
    if (chat.messages.empty()) input.Refuse("a string or at least one item");
  }
  // Agents offer hosted tools as a matter of course, and do without if the model never calls them.
  chat.tools.type = Type::kArray;
  for (const JsonField& tool : body["tools"].Items()) {
    if (tool["type"].String() == "function")
      chat.tools.items.push_back(ToFunctionTool(tool, "parameters"));
  }
  chat.tool_choice = ReadToolChoice(body["tool_choice"]);
  RequireToolsForChoice(chat, body["tool_choice"]);
  chat.parallel_tool_calls =
      !body["parallel_tool_calls"].present() || body["parallel_tool_calls"].Boolean();
  chat.response_format = ReadFormat(body["text"]["format"]);
  if (const JsonField effort = body["reasoning"]["effort"]; effort.present())
    chat.effort = ReadReasoningEffort(effort);
  chat.options = ReadRequestOptions(body, {.limit = "max_output_tokens"});
  if (chat.options.answers > 1) body["n"].Refuse("1");
  return chat;
}

std::string Echo(const JsonField& body) {
  JsonValue echo = {Type::kObject};
  for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                          "reasoning", "temperature", "text", "tool_choice", "tools", "top_p"}) {
    if (!body[key].present()) continue;
    echo.keys.emplace_back(key);
    echo.items.push_back(body[key].value());
  }
  return SpacedJson(echo);
}

}  // namespace

ApiRequest ParseResponsesRequest(const JsonField& body) {
  RefuseFields(body, {"previous_response_id", "conversation", "prompt", "background"},
               "no response is stored, so send the whole conversation in `input`");
  ApiRequest request = MakeApiRequest(body, ReadChat(body));
  for (const JsonField& extra : body["include"].Items()) {
    request.wants_opaque_reasoning |= extra.String() == "reasoning.encrypted_content";
    if (extra.String() == "message.output_text.logprobs") request.logprobs = 0;
  }
  if (const JsonField likeliest = body["top_logprobs"]; likeliest.present()) {
    if (const size_t count = likeliest.Integer(0, kMostLogprobs); count > 0)
      request.logprobs = count;
  }
  request.echo = Echo(body);
  return request;
}

}  // namespace deltafin
