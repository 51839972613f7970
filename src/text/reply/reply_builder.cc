#include "text/reply/reply_builder.h"

#include <utility>

#include "text/chat/markup.h"
#include "text/json/json_reader.h"

namespace deltafin::text {

ReplyBuilder::ReplyBuilder(Place start, std::span<const std::string> stops,
                           std::string call_id_prefix)
    : place_(start),
      has_left_thinking_(start != Place::kThink),
      stops_(stops),
      call_id_prefix_(std::move(call_id_prefix)) {}

void ReplyBuilder::Open(std::string_view tag) {
  if (place_ == Place::kEnded) return;
  const std::string_view name = TagName(tag);
  if (name == "think") MoveTo(Place::kThink);
  if (name == "response") MoveTo(Place::kResponse);
  if (name == "tools") MoveTo(Place::kTools);
  if (name == "call") BeginCall(tag);
  if (name == "argument") BeginArgument(tag);
  if (name == "json") BeginJsonBody();
}

void ReplyBuilder::Close(std::string_view tag) {
  if (place_ == Place::kEnded) return;
  const std::string_view name = TagName(tag);
  const bool nameless = name.empty();  // A nameless tag closes the innermost element.
  if (name == "message") {
    End();
  } else if (InArgument() && (nameless || name == "argument" || name == "json")) {
    EndArgument();
  } else if (InCall() && (nameless || name == "call")) {
    MoveTo(Place::kTools);
  } else if (InCall() || place_ == Place::kTools) {
    if (name == "tools") MoveTo(Place::kBetweenChannels);
  } else if (place_ == Place::kThink && name == "response" && !has_left_thinking_) {
    TakeThinkingForAnswer();
  } else if (nameless || name == "think" || name == "response") {
    MoveTo(Place::kBetweenChannels);
  }
}

void ReplyBuilder::Text(std::string_view text) {
  if (text.empty()) return;
  switch (place_) {
    case Place::kBetweenChannels:
      // Words here are an answer whose opening tag was left out. Blanks alone are only layout.
      held_ += text;
      if (text.find_first_not_of(" \t\r\n") != std::string_view::npos) {
        place_ = Place::kResponse;
        Content(std::exchange(held_, {}));
      }
      break;
    case Place::kThink:
      Emit(ReplyEvent::Kind::kReasoning, std::string(text));
      break;
    case Place::kResponse:
      Content(text);
      break;
    case Place::kStringArgument:
      Emit(ReplyEvent::Kind::kArguments, EscapeJson(text));
      break;
    case Place::kOtherArgument:
      held_ += text;
      break;
    case Place::kJsonBody:
      Emit(ReplyEvent::Kind::kArguments, std::string(text));
      break;
    case Place::kTools:
    case Place::kCall:
    case Place::kCallAfterJsonBody:
    case Place::kEnded:
      break;
  }
}

void ReplyBuilder::End() { MoveTo(Place::kEnded); }

void ReplyBuilder::Flush() { Emit(ReplyEvent::Kind::kContent, stops_.Finish()); }

std::vector<ReplyEvent> ReplyBuilder::TakeEvents() { return std::exchange(events_, {}); }

FinishReason ReplyBuilder::finish_reason() const {
  if (completed_a_call_) return FinishReason::kToolCalls;
  return place_ == Place::kEnded ? FinishReason::kStop : FinishReason::kLength;
}

bool ReplyBuilder::InArgument() const {
  return place_ == Place::kStringArgument || place_ == Place::kOtherArgument ||
         place_ == Place::kJsonBody;
}

bool ReplyBuilder::InCall() const {
  return place_ == Place::kCall || place_ == Place::kCallAfterJsonBody || InArgument();
}

void ReplyBuilder::MoveTo(Place place) {
  Flush();
  if (InCall()) EndCall();
  held_.clear();
  place_ = place;
  has_left_thinking_ |= place != Place::kThink;
}

// After very long prompts K3 sometimes answers at once, inside the channel that the prompt opened.
void ReplyBuilder::TakeThinkingForAnswer() {
  const std::string answer = reply_.reasoning;
  Emit(ReplyEvent::Kind::kReasoningWasContent, "");
  MoveTo(Place::kResponse);
  Content(answer);
  if (place_ != Place::kEnded) MoveTo(Place::kBetweenChannels);
}

void ReplyBuilder::BeginCall(std::string_view tag) {
  MoveTo(Place::kTools);
  std::string name = FindAttribute(tag, "tool").value_or("");
  if (name.empty()) return;  // A nameless call's arguments are dropped.
  place_ = Place::kCall;
  Emit(ReplyEvent::Kind::kCallBegun, std::move(name));
}

void ReplyBuilder::BeginArgument(std::string_view tag) {
  EndArgument();
  const std::optional<std::string> key = FindAttribute(tag, "key");
  if (place_ != Place::kCall || !key) return;
  const bool is_first = reply_.tool_calls.back().arguments.empty();
  const bool is_string = FindAttribute(tag, "type") == "string";
  place_ = is_string ? Place::kStringArgument : Place::kOtherArgument;
  Emit(ReplyEvent::Kind::kArguments,
       (is_first ? "{" : ", ") + QuoteJson(*key) + (is_string ? ": \"" : ": "));
}

void ReplyBuilder::BeginJsonBody() {
  EndArgument();
  if (place_ == Place::kCall && reply_.tool_calls.back().arguments.empty()) {
    place_ = Place::kJsonBody;
  }
}

void ReplyBuilder::EndArgument() {
  if (!InArgument()) return;
  if (place_ == Place::kStringArgument) Emit(ReplyEvent::Kind::kArguments, "\"");
  if (place_ == Place::kOtherArgument) {
    // Valid JSON is kept verbatim, so that the next prompt has the very text that was generated.
    Emit(ReplyEvent::Kind::kArguments, IsValidJson(held_) ? held_ : QuoteJson(held_));
    held_.clear();
  }
  place_ = place_ == Place::kJsonBody ? Place::kCallAfterJsonBody : Place::kCall;
}

void ReplyBuilder::EndCall() {
  EndArgument();
  if (reply_.tool_calls.back().arguments.empty()) {
    Emit(ReplyEvent::Kind::kArguments, "{}");
  } else if (place_ == Place::kCall) {
    Emit(ReplyEvent::Kind::kArguments, "}");
  }
  Emit(ReplyEvent::Kind::kCallCompleted, "");
}

void ReplyBuilder::Content(std::string_view text) {
  Emit(ReplyEvent::Kind::kContent, stops_.Push(text));
  if (!stops_.matched().empty()) End();
}

void ReplyBuilder::Emit(ReplyEvent::Kind kind, std::string text) {
  const bool is_mark =
      kind == ReplyEvent::Kind::kCallCompleted || kind == ReplyEvent::Kind::kReasoningWasContent;
  if (text.empty() && !is_mark) return;
  std::vector<ToolCall>& calls = reply_.tool_calls;
  switch (kind) {
    case ReplyEvent::Kind::kReasoning:
      reply_.reasoning += text;
      break;
    case ReplyEvent::Kind::kReasoningWasContent:
      reply_.reasoning.clear();
      break;
    case ReplyEvent::Kind::kContent:
      reply_.content += text;
      break;
    case ReplyEvent::Kind::kCallBegun:
      calls.push_back({.id = call_id_prefix_ + std::to_string(calls.size() + 1), .name = text});
      break;
    case ReplyEvent::Kind::kArguments:
      calls.back().arguments += text;
      break;
    case ReplyEvent::Kind::kCallCompleted:
      completed_a_call_ = true;
  }
  events_.push_back({kind, std::move(text), InCall() ? calls.size() - 1 : 0});
}

}  // namespace deltafin::text
