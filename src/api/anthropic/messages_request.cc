#include "api/anthropic/messages_history.h"
#include "api/api.h"
#include "api/request_fields.h"
#include "text/chat/history.h"
#include "text/chat/request_options.h"
#include "text/chat/thinking_fields.h"

namespace deltafin::api {
namespace {

// K3 takes an effort, so a thinking budget in tokens is mapped to one at these thresholds.
constexpr size_t kLeastHighBudget = 4096;
constexpr size_t kLeastMaxBudget = 16384;

text::ToolChoice ReadAnthropicToolChoice(const text::JsonField& field) {
  using enum text::ToolChoice::Kind;
  const std::string type = field.present() ? field["type"].String() : "auto";
  if (type == "tool") return {kNamed, field["name"].String()};
  if (type == "any") return {kRequired};
  if (type != "auto" && type != "none") field["type"].Refuse("one of auto, any, tool, none");
  return {type == "none" ? kNone : kAuto};
}

bool ThinksBetweenTools(const text::JsonField& body) {
  return body["thinking"]["type"].StringOrEmpty() == "between_tools";
}

// As in Anthropic's API, there is no thinking unless it is asked for.
void ReadEffort(const text::JsonField& body, const text::JsonField& effort,
                text::ChatRequest& chat) {
  if (body["thinking"].present() && !body["thinking"]["type"].present())
    body["thinking"]["type"].Refuse("one of enabled, adaptive, between_tools, disabled");
  text::ReadThinking(body, {.effort = effort, .is_on_by_default = false}, chat);
  if (effort.present() && !chat.thinks()) chat.left_out.push_back(effort.path());
  if (chat.stated_thinking == text::StatedThinking::kEffort) return;
  const size_t budget =
      ThinksBetweenTools(body) ? 0 : text::ReadThinkingBudget(body).value_or(SIZE_MAX);
  if (budget < kLeastMaxBudget) chat.effort = text::ReasoningEffort::kHigh;
  if (budget < kLeastHighBudget) chat.effort = text::ReasoningEffort::kLow;
}

text::ResponseFormat ReadOutputFormat(const text::JsonField& format) {
  if (!format.present()) return {};
  if (format["type"].String() != "json_schema") format["type"].Refuse("json_schema");
  return text::ReadSchemaFormat(format, format);
}

text::ChatRequest ReadPrompt(const text::JsonField& body) {
  RefuseFields(body, {"mcp_servers", "container"},
               "run tools on the client, and declare them in `tools`");
  RefuseFields(body, {"response_format"}, "this API has `output_config.format`");
  text::ChatRequest chat;
  ToolSet tools(chat);
  const std::optional<text::JsonField> later_effort = ReadMessagesHistory(body, tools, chat);
  chat.tool_choice = ReadAnthropicToolChoice(body["tool_choice"]);
  tools.LimitChoice();
  RequireCallableChoice(body, chat);
  chat.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].IsTrue() &&
                             body["parallel_tool_calls"].value().text != "false";
  chat.response_format =
      ReadOutputFormat(body["output_config"]["format"].Or(body["output_format"]));
  text::ReadContinuation(body, body["messages"].Item(body["messages"].value().items.size() - 1),
                         chat);
  if (const text::ChatMessage& last = chat.messages.back();
      last.role == text::ChatRole::kAssistant && last.tool_calls.empty()) {
    text::ContinueLastMessage(body["messages"], chat);
  }
  ReadEffort(body, later_effort.value_or(body["output_config"]["effort"]), chat);
  text::RefuseUnreadableAttachments(chat);
  return chat;
}

bool AnswersResults(const text::ChatRequest& chat) {
  for (auto message = chat.messages.rbegin();
       message != chat.messages.rend() && message->role != text::ChatRole::kAssistant; ++message) {
    if (message->role == text::ChatRole::kTool) return true;
  }
  return false;
}

// Reports context edits and task budgets as left out. Without the edits the model only sees more.
void NoteIgnoredAdvice(const text::JsonField& body, text::ChatRequest& chat) {
  for (const text::JsonField& edit : body["context_management"]["edits"].Items()) {
    const text::JsonField keep = edit["keep"];
    if ((keep.Is(text::JsonValue::Type::kObject) ? keep["type"] : keep).value().text != "all")
      chat.left_out.push_back(edit.path());
  }
  if (const text::JsonField budget = body["output_config"]["task_budget"]; budget.present())
    chat.left_out.push_back(budget.path());
}

}  // namespace

ApiRequest ParseMessagesRequest(const text::JsonField& body) {
  RefuseFields(body, {"compaction"}, "ask for a summary in `messages`, and begin again from that");
  constexpr std::string_view kSendAll = "nothing is stored, so send the whole of `messages`";
  RefuseFields(body, {"thread"}, kSendAll);
  RefuseFields(body["resumption"], {"token"}, kSendAll);
  RefuseFields(body, {"stop"}, "this API has `stop_sequences`");
  text::ChatRequest chat = ReadPrompt(body);
  // ReadPrompt lets a last message with calls pass, since it can be counted. Here it is refused.
  if (chat.messages.back().role == text::ChatRole::kAssistant)
    text::ContinueLastMessage(body["messages"], chat);
  chat.options = text::ReadRequestOptions(
      body, {.limit = "max_tokens", .stop = "stop_sequences", .least_limit = 0});
  if (chat.options.answers > 1) body["n"].Refuse("1");
  // Turning thinking off for this turn would change the prompt's start, and lose its saved state.
  if (ThinksBetweenTools(body) && !AnswersResults(chat)) chat.options.thinking_budget = 0;
  NoteIgnoredAdvice(body, chat);
  if (body["resumption"]["type"].StringOrEmpty() == "enabled")
    chat.left_out.emplace_back("resumption");
  ApiRequest request = MakeApiRequest(body, std::move(chat), {"instructions", "input", "text"});
  request.hides_reasoning = body["thinking"]["display"].StringOrEmpty() == "omitted";
  return request;
}

ApiRequest ParseCountRequest(const text::JsonField& body) {
  return MakeApiRequest(body, ReadPrompt(body));
}

}  // namespace deltafin::api
