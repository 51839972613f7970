#include "text/chat/conversation.h"

#include <algorithm>

#include "base/fail.h"
#include "text/json/json_field.h"
#include "text/json/json_reader.h"

namespace deltafin::text {
namespace {

constexpr std::string_view kVersionKey = "deltafin_chat";
constexpr int kVersion = 1;

JsonValue MakeMessage(const std::string& role, const std::string& text) {
  return JsonObject().Set("role", JsonString(role)).Set("content", JsonString(text));
}

bool HasRole(const JsonValue& message, std::string_view role) {
  return JsonField(message)["role"].String() == role;
}

}  // namespace

Conversation::Conversation()
    : body_(ParseJson(fmt::format(R"({{"{}": {}, "messages": []}})", kVersionKey, kVersion), "")) {}

Conversation Conversation::Parse(std::string_view text) {
  Conversation conversation;
  if (text.find_first_not_of(" \t\n") == std::string::npos) return conversation;
  conversation.body_ = ParseJson(text, "the conversation");
  conversation.body_.Erase("continue_final_message");  // A chat adds messages.
  const JsonField body(conversation.body_);
  if (const JsonField version = body[kVersionKey];
      version.present() && version.Number() != kVersion) {
    Fail(ErrorKind::kUnsupported, "it is of version {}, and this program knows version {}",
         version.Describe(), kVersion);
  }
  if (!body["messages"].Is(JsonValue::Type::kArray)) body["messages"].Refuse("an array");
  conversation.ToRequest();
  return conversation;
}

std::string Conversation::Format() const {
  std::string text;
  for (size_t i = 0; i < body_.keys.size(); ++i) {
    text += fmt::format("{}\n  {}: ", i == 0 ? "{" : ",", QuoteJson(body_.keys[i]));
    const JsonValue& value = body_.items[i];
    if (body_.keys[i] != "messages" || value.items.empty()) {
      text += FaithfulJson(value);
      continue;
    }
    for (const JsonValue& message : value.items) {
      text += (&message == value.items.data() ? "[\n    " : ",\n    ") + FaithfulJson(message);
    }
    text += "\n  ]";
  }
  return text + "\n}\n";
}

void Conversation::SetSystem(const std::string& text) {
  std::vector<JsonValue>& all = messages();
  if (!all.empty() && HasRole(all.front(), "system")) all.erase(all.begin());
  if (!text.empty()) all.insert(all.begin(), MakeMessage("system", text));
}

void Conversation::SetEffort(ReasoningEffort effort) {
  body_.Set("reasoning_effort", JsonString(std::string(ReasoningEffortName(effort))));
  // It would override the effort.
  if (body_.Find("thinking") != nullptr) body_.Set("thinking", {});
}

void Conversation::AddUserMessage(const std::string& text,
                                  std::span<const std::string> image_urls) {
  JsonValue& message = messages().emplace_back(MakeMessage("user", text));
  if (image_urls.empty()) return;
  std::string parts;
  for (const std::string& url : image_urls)
    parts +=
        fmt::format(R"({{"type": "image_url", "image_url": {{"url": {}}}}}, )", QuoteJson(url));
  parts += fmt::format(R"({{"type": "text", "text": {}}})", QuoteJson(text));
  message.Set("content", ParseJson("[" + parts + "]", "the message"));
}

void Conversation::AddReply(const Reply& reply) {
  messages().push_back(ParseJson(ReplyToJson(reply), "the reply"));
}

bool Conversation::DropAfterLastUserMessage() {
  std::vector<JsonValue>& all = messages();
  const auto last = std::find_if(all.rbegin(), all.rend(),
                                 [](const JsonValue& message) { return HasRole(message, "user"); });
  if (last == all.rend()) return false;
  all.erase(last.base(), all.end());
  return true;
}

bool Conversation::DropLastTurn() {
  if (!DropAfterLastUserMessage()) return false;
  messages().pop_back();
  return true;
}

ChatRequest Conversation::ToRequest() const {
  if (JsonField(body_)["messages"].value().items.empty()) return {};
  return ParseChatRequest(JsonField(body_));
}

std::vector<JsonValue>& Conversation::messages() { return body_.Member("messages").items; }

}  // namespace deltafin::text
