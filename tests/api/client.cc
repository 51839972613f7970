#include "api/client.h"

#include <fmt/format.h>

#include <array>
#include <sstream>

#include "api/reply_text.h"
#include "base/error.h"
#include "text/chat/markup.h"
#include "text/json/json_reader.h"
#include "text/tokenizers.h"

namespace deltafin::api {
namespace {

std::vector<TokenId> EncodeScript(std::string_view script) {
  constexpr std::array kMarkers = {text::kOpenMarker, text::kCloseMarker, text::kSeparatorMarker,
                                   text::kEndOfMessageMarker};
  std::string spelled;
  for (const char& byte : script) {
    const size_t marker = std::string_view("<^>$").find(byte);
    spelled += marker < kMarkers.size() ? kMarkers[marker] : std::string_view(&byte, 1);
  }
  return text::MiniTokenizer().Encode(spelled, text::Tokenizer::Mode::kSpecial);
}

}  // namespace

ApiRequest Parse(const Api& api, std::string_view fields) {
  std::string body = R"({"messages": [{"role": "user", "content": "Hi"}])";
  if (&api == &kCompletionsApi) body = R"({"prompt": "Hi")";
  if (&api == &kResponsesApi) body = R"({"input": "Hi")";
  body += fmt::format("{}{}}}", fields.empty() ? "" : ",", fields);
  const text::JsonValue root = text::ParseJson(body, "the test's request");
  return api.parse(text::JsonField(root));
}

std::string History(const Api& api, std::string_view fields) {
  const ApiRequest request = Parse(api, fields);
  std::string all;
  for (const text::ChatMessage& message : request.chat.messages) {
    all += fmt::format("{}{}{}{}:", all.empty() ? "" : " | ", ChatRoleName(message.role),
                       message.name.empty() ? "" : " ", message.name);
    if (!message.reasoning.empty()) all += fmt::format(" ({})", message.reasoning);
    for (const text::ContentPart& part : message.content) all += " " + part.text;
    for (const text::ToolCall& call : message.tool_calls)
      all += fmt::format(" [{} {}]", call.name, call.arguments);
    for (const text::JsonValue& tool : message.tools.items)
      all += " +" + At(SpacedJson(tool), "function/name");
  }
  return all;
}

std::string Refusal(const Api& api, std::string_view fields) {
  try {
    Parse(api, fields);
    return "accepted";
  } catch (const Error&) {
    const ApiError error = ApiError::From(std::current_exception());
    return fmt::format("{} {}{}{}", error.status, error.FindParameter(),
                       error.code != nullptr ? " " : "", error.code != nullptr ? error.code : "");
  }
}

std::string At(std::string_view json, std::string_view path) {
  const text::JsonValue root = text::ParseJson(json, "the reply");
  const text::JsonValue* value = &root;
  std::istringstream steps{std::string(path)};
  for (std::string step; std::getline(steps, step, '/');) {
    if (value->type == text::JsonValue::Type::kArray) {
      value = std::stoul(step) < value->items.size() ? &value->items[std::stoul(step)] : nullptr;
    } else {
      value = value->Find(step);
    }
    if (value == nullptr) return "";
  }
  return value->type == text::JsonValue::Type::kString ? value->text : FaithfulJson(*value);
}

std::string Written::Joined(std::string_view path, std::string_view type) const {
  std::string all;
  for (const std::string& event : events) {
    if (event != "[DONE]" && (type.empty() || At(event, "type") == type)) all += At(event, path);
  }
  return all;
}

Written Generate(const Api& api, std::string_view fields, std::string_view script) {
  Answer answer("1", std::make_shared<ApiRequest>(Parse(api, fields)), text::MiniTokenizer(), 10);
  answer.set_cached_tokens(4);
  const std::unique_ptr<EventStream> stream = api.stream(answer);
  ReplyText sent(answer);
  for (size_t choice = 0; choice < answer.choices().size(); ++choice) {
    bool has_stopped = false;
    for (const TokenId id : EncodeScript(script)) {
      has_stopped = !answer.Push(choice, {{id, -0.5F}, {{id, -0.5F}}});
      if (has_stopped) break;
      sent.Append(stream->CatchUp());
      sent.Append(stream->KeepAlive({RequestProgress::Stage::kReply}));
    }
    answer.End(choice, has_stopped ? Ending::kStop : Ending::kLength);
  }
  sent.Append(stream->CatchUp());

  Written written = {FormatWhole(api, answer)};
  std::string bytes;
  while (!sent.empty()) bytes += sent.Take(50);
  std::istringstream lines(bytes);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("data: ")) written.events.push_back(line.substr(6));
  }
  return written;
}

}  // namespace deltafin::api
