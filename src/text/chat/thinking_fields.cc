#include "text/chat/thinking_fields.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace deltafin::text {
namespace {

constexpr auto kThinkingTypes = std::to_array<Named<bool>>({
    {"enabled", true},
    {"disabled", false},
    {"adaptive", true},
    {"between_tools", true},
});

constexpr auto kTemplateKeys = std::to_array<std::string_view>(
    {"thinking", "enable_thinking", "thinking_effort", "reasoning_effort", "thinking_budget"});

// vLLM and SGLang hand `arguments` to a chat template. K3's format always keeps past thinking.
void RefuseOtherTemplateKeys(const JsonField& arguments) {
  for (const auto& [key, field] : arguments.Members()) {
    const std::string& text = field.value().text;
    const bool keeps_thinking = (key == "preserve_thinking" && text == "true") ||
                                (key == "clear_thinking" && text == "false");
    if (!field.present() || keeps_thinking || std::ranges::count(kTemplateKeys, key) > 0) continue;
    field.Lack("K3's format takes `thinking`, `enable_thinking` and `thinking_effort`");
  }
}

// The field that turns thinking on or off, if there is one.
JsonField FindSwitch(const JsonField& body) {
  const JsonField arguments = body["chat_template_kwargs"];
  return body["thinking"]["type"]
      .Or(arguments["thinking"])
      .Or(arguments["enable_thinking"])
      .Or(body["enable_thinking"])
      .Or(body["reasoning"]["enabled"]);
}

}  // namespace

void ReadThinking(const JsonField& body, const OwnThinking& own, ChatRequest& request) {
  const JsonField arguments = body["chat_template_kwargs"];
  RefuseOtherTemplateKeys(arguments);
  const JsonField toggle = FindSwitch(body);
  JsonField effort = body["thinking"]["effort"]
                         .Or(body["reasoning_effort"])
                         .Or(body["reasoning"]["effort"])
                         .Or(arguments["thinking_effort"])
                         .Or(arguments["reasoning_effort"]);
  if (own.effort) effort = own.effort->Or(effort);
  const bool continues_thinking = request.continues && request.ContinuedContent().empty() &&
                                  !request.messages.back().reasoning.empty();
  bool is_on = own.is_on_by_default || continues_thinking;
  if (toggle.present())
    is_on = body["thinking"]["type"].present() ? toggle.Choice(kThinkingTypes) : toggle.Boolean();

  if (!is_on || effort.present()) {
    request.effort = is_on ? ReadReasoningEffort(effort) : ReasoningEffort::kNone;
    request.stated_thinking = StatedThinking::kEffort;
  } else if (toggle.present() || continues_thinking || ReadThinkingBudget(body)) {
    request.stated_thinking = StatedThinking::kThatItThinks;
  }
  if (continues_thinking && !request.thinks()) {
    Fail(
        ErrorKind::kInvalidInput,
        "`{}` turns thinking off, but the message to be continued ends in its thinking; turn it on",
        (is_on ? effort : toggle).path());
  }
}

std::optional<size_t> ReadThinkingBudget(const JsonField& body) {
  const JsonField budget = body["thinking"]["budget_tokens"]
                               .Or(body["reasoning"]["max_tokens"])
                               .Or(body["reasoning_budget"])
                               .Or(body["thinking_token_budget"])
                               .Or(body["thinking_budget_tokens"])
                               .Or(body["thinking_budget"])
                               .Or(body["chat_template_kwargs"]["thinking_budget"]);
  if (!budget.present()) return std::nullopt;
  const int64_t tokens = budget.Integer(-1, INT32_MAX);
  return tokens < 0 ? SIZE_MAX : tokens;
}

void ApplyDefaultEffort(ReasoningEffort effort, ChatRequest& request) {
  if (request.stated_thinking == StatedThinking::kEffort) return;
  const bool must_think = request.stated_thinking == StatedThinking::kThatItThinks;
  request.effort = must_think ? std::max(effort, ReasoningEffort::kLow) : effort;
}

}  // namespace deltafin::text
