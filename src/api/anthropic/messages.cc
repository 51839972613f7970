// Writes the replies and errors of /v1/messages.

#include <array>

#include "api/json.h"
#include "api/part_stream.h"

namespace deltafin::api {
namespace {

using Kind = ReplyPart::Kind;

// Clients drop a thinking block without a signature. Hidden thinking travels in its signature.
std::string SignatureOf(const Answer& answer, const ReplyPart& thinking) {
  if (!answer.request().hides_reasoning) return "deltafin";
  return std::string(kOpaqueReasoningPrefix) + thinking.text;
}

std::string_view ShownOf(const Answer& answer, std::string_view thinking) {
  return answer.request().hides_reasoning ? "" : thinking;
}

// A call's arguments, or {} if they were cut off.
Json InputOf(const ReplyPart& call) {
  Json input = Json::parse(call.text, nullptr, /*allow_exceptions=*/false);
  return input.is_object() ? input : Json::object();
}

Json BlockOf(const Answer& answer, const ReplyPart& part, bool is_done) {
  const std::string_view text = is_done ? std::string_view(part.text) : "";
  if (part.kind == Kind::kContent) return {{"type", "text"}, {"text", text}};
  if (part.kind == Kind::kReasoning)
    return {{"type", "thinking"},
            {"thinking", ShownOf(answer, text)},
            {"signature", is_done ? SignatureOf(answer, part) : ""}};
  const text::ToolCall& call = ChoiceOf(answer).reply().tool_calls[part.call];
  return {{"type", "tool_use"},
          {"id", call.id},
          {"name", call.name},
          {"input", is_done ? InputOf(part) : Json::object()}};
}

Json MessageUsageOf(const Answer& answer) {
  return {{"input_tokens", answer.prompt_tokens() - answer.cached_tokens()},
          {"cache_read_input_tokens", answer.cached_tokens()},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", answer.reply_tokens()}};
}

Json NoEnding() { return {{"stop_reason", nullptr}, {"stop_sequence", nullptr}}; }

Json EndingOf(const Answer& answer) {
  const Choice& choice = ChoiceOf(answer);
  const std::string& stop = choice.parser.stop_string();
  if (!stop.empty()) return {{"stop_reason", "stop_sequence"}, {"stop_sequence", stop}};
  constexpr std::array kReasons = {"end_turn", "max_tokens", "tool_use"};
  return {{"stop_reason",
           kReasons[static_cast<size_t>(choice.finish_reason.value_or(text::FinishReason::kStop))]},
          {"stop_sequence", nullptr}};
}

Json EmptyMessage(const Answer& answer) {
  Json message = {{"id", "msg_" + answer.id()}, {"type", "message"},
                  {"role", "assistant"},        {"model", answer.request().model},
                  {"content", Json::array()},   {"usage", MessageUsageOf(answer)}};
  message.update(NoEnding());
  return message;
}

const char* ErrorType(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

Json ErrorToJson(const ApiError& error) {
  return {{"type", "error"},
          {"error", {{"type", ErrorType(error.status)}, {"message", error.what()}}}};
}

class MessageStream final : public PartStream {
 public:
  using PartStream::PartStream;

  // Anthropic's SDKs swallow a ping, so an empty delta goes with it.
  std::string KeepAlive(const RequestProgress& progress) override {
    return FormatEvent({{"type", "ping"}, {"progress", ToJson(progress)}}) +
           (opened_parts() > 0 ? Add(opened_parts() - 1, "") : MessageDelta(NoEnding()));
  }

  std::string Fail(const ApiError& error) override { return FormatEvent(ErrorToJson(error)); }

 private:
  static std::string BlockDelta(size_t index, const char* type, const char* key,
                                std::string_view text) {
    return FormatEvent({{"type", "content_block_delta"},
                        {"index", index},
                        {"delta", {{"type", type}, {key, text}}}});
  }

  std::string MessageDelta(const Json& ending) const {
    return FormatEvent(
        {{"type", "message_delta"}, {"delta", ending}, {"usage", MessageUsageOf(answer())}});
  }

  std::string Begin() override {
    return FormatEvent({{"type", "message_start"}, {"message", EmptyMessage(answer())}});
  }

  std::string Open(size_t index) override {
    return FormatEvent({{"type", "content_block_start"},
                        {"index", index},
                        {"content_block", BlockOf(answer(), Part(index), false)}});
  }

  std::string Add(size_t index, std::string_view text) override {
    if (Part(index).kind == Kind::kReasoning)
      return BlockDelta(index, "thinking_delta", "thinking", ShownOf(answer(), text));
    if (Part(index).kind == Kind::kContent) return BlockDelta(index, "text_delta", "text", text);
    return BlockDelta(index, "input_json_delta", "partial_json", text);
  }

  std::string Close(size_t index) override {
    return (Part(index).kind == Kind::kReasoning ? BlockDelta(index, "signature_delta", "signature",
                                                              SignatureOf(answer(), Part(index)))
                                                 : "") +
           FormatEvent({{"type", "content_block_stop"}, {"index", index}});
  }

  std::string End() override {
    return MessageDelta(EndingOf(answer())) + FormatEvent({{"type", "message_stop"}});
  }
};

std::string FormatMessage(const Answer& answer) {
  Json message = EmptyMessage(answer);
  for (const ReplyPart& part : ChoiceOf(answer).parts)
    message["content"].push_back(BlockOf(answer, part, true));
  message.update(EndingOf(answer));
  return Dump(message);
}

std::string FormatError(const ApiError& error) { return Dump(ErrorToJson(error)); }

}  // namespace

const Api kMessagesApi = {"/v1/messages", ParseMessagesRequest, FormatMessage,
                          MakeStream<MessageStream>, FormatError};

}  // namespace deltafin::api
