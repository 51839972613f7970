#include "api/request_fields.h"

#include <algorithm>

#include "api/api.h"
#include "base/fail.h"
#include "text/utf8.h"

namespace deltafin::api {
namespace {

using Type = text::JsonValue::Type;

constexpr size_t kLongestNoteBytes = 2000;

// Removes ids and encoded data, which tell the model nothing.
void RemoveNoise(text::JsonValue& value) {
  for (const char* key : {"id", "call_id", "tool_use_id", "cache_control", "caller", "fingerprint",
                          "encrypted_content", "encrypted_stdout", "image_url", "audio_url"}) {
    value.Erase(key);
  }
  if (const text::JsonValue* type = value.Find("type")) {
    if (type->text == "base64")
      value.Erase("data");
    else if (type->text == "image_generation_call")
      value.Erase("result");
  }
  for (text::JsonValue& item : value.items) RemoveNoise(item);
}

}  // namespace

void RefuseFields(const text::JsonField& body, std::initializer_list<std::string_view> keys,
                  std::string_view remedy) {
  for (const std::string_view key : keys) {
    const text::JsonField field = body[key];
    const bool is_empty = field.Is(Type::kArray) && field.value().items.empty();
    if (!field.present() || is_empty || (field.Is(Type::kBoolean) && !field.Boolean())) continue;
    Fail(ErrorKind::kUnsupported, "`{}` is not supported; {}", field.path(), remedy);
  }
}

void RequireCallableChoice(const text::JsonField& body, const text::ChatRequest& chat) {
  const text::ToolChoice& choice = chat.tool_choice;
  const bool lacks_tool =
      choice.kind == text::ToolChoice::Kind::kNamed
          ? !chat.tool_origins.contains(choice.name)
          : choice.kind == text::ToolChoice::Kind::kRequired && chat.tool_origins.empty();
  const auto is_tool = [](const std::string& path) { return path.starts_with("tools["); };
  if (lacks_tool && std::ranges::any_of(chat.left_out, is_tool)) {
    Fail(
        ErrorKind::kUnsupported,
        "`tool_choice` demands a call that none of the client's tools can answer, and hosted tools "
        "are not run here; choose another, or `auto`");
  }
  text::RequireToolsForChoice(chat, body["tool_choice"]);
}

void NoteIndirectTool(const text::JsonField& tool, text::ChatRequest& chat) {
  const text::JsonField callers = tool["allowed_callers"];
  if (callers.present() &&
      std::ranges::count(callers.value().items, "direct", &text::JsonValue::text) == 0)
    chat.unenforced.push_back(callers.path());
}

std::string ReadOpaqueReasoning(const text::JsonField& opaque) {
  const std::string& text = opaque.value().text;
  return text.starts_with(kOpaqueReasoningPrefix) ? text.substr(kOpaqueReasoningPrefix.size()) : "";
}

bool IsHostedItem(std::string_view type) {
  return type.ends_with("_call") || type.ends_with("_output") || type.ends_with("_tool_use") ||
         type.ends_with("_tool_result") || type.starts_with("mcp_") || type == "program" ||
         type == "container_upload";
}

void AddNoteOnHostedItem(const text::JsonField& item, std::vector<text::ChatMessage>& messages) {
  text::JsonValue gist = item.value();
  RemoveNoise(gist);
  std::string text = text::SpacedJson(gist);
  if (text.size() > kLongestNoteBytes) text = text::Utf8Prefix(text, kLongestNoteBytes) + "...";
  const bool is_in_turn = !messages.empty() && messages.back().role == text::ChatRole::kAssistant;
  messages.insert(messages.end() - (is_in_turn ? 1 : 0),
                  {text::ChatRole::kSystem,
                   {{fmt::format("[From a tool that is not available now: {}]", text)}}});
}

}  // namespace deltafin::api
