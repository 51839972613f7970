// /v1/chat/completions and /v1/completions.

#include <utility>

#include "api/json.h"
#include "api/request_fields.h"
#include "base/fail.h"

namespace deltafin {
namespace {

ApiRequest ReadBody(const JsonField& body, const char* key) {
  if (!body[key].present()) body[key].Refuse("given");
  RefuseFields(body, {"audio", "web_search_options"}, "remove it");
  for (const JsonField& modality : body["modalities"].Items()) {
    if (modality.String() != "text") modality.Refuse("text");
  }
  ApiRequest request = MakeApiRequest(body, ParseChatRequest(body));
  for (const JsonField& message : body["messages"].Items()) {
    if (message["role"].String() == "user" && !message["content"].present())
      message["content"].Refuse("a string or an array of parts");
  }
  request.streams_usage = body["stream_options"]["include_usage"].IsTrue();
  return request;
}

ApiRequest ParseChat(const JsonField& body) {
  ApiRequest request = ReadBody(body, "messages");
  const JsonField likeliest = body["top_logprobs"];
  if (body["logprobs"].IsTrue())
    request.logprobs = likeliest.present() ? likeliest.Integer(0, kMostLogprobs) : 0;
  return request;
}

ApiRequest ParsePlain(const JsonField& body) {
  ApiRequest request = ReadBody(body, "prompt");
  const JsonField logprobs = body["logprobs"];
  if (logprobs.present() && logprobs.value().text != "false")
    request.logprobs = logprobs.Integer(0, kMostLogprobs);
  return request;
}

bool IsChat(const Answer& answer) { return answer.request().chat.is_chat(); }

Json Envelope(const Answer& answer, bool is_chunk, Json choices) {
  const char* chat_object = is_chunk ? "chat.completion.chunk" : "chat.completion";
  return {{"id", (IsChat(answer) ? "chatcmpl-" : "cmpl-") + answer.id()},
          {"object", IsChat(answer) ? chat_object : "text_completion"},
          {"created", answer.created()},
          {"model", answer.request().model},
          {"choices", std::move(choices)}};
}

Json UsageOf(const Answer& answer) {
  return {{"prompt_tokens", answer.prompt_tokens()},
          {"completion_tokens", answer.reply_tokens()},
          {"total_tokens", answer.prompt_tokens() + answer.reply_tokens()},
          {"prompt_tokens_details", {{"cached_tokens", answer.cached_tokens()}}},
          {"completion_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens()}}}};
}

// `offset` counts the characters of the text before them, and is advanced.
Json LogprobsOf(const Answer& answer, std::span<const DrawnToken> scores, size_t& offset) {
  const Tokenizer& tokenizer = answer.tokenizer();
  if (!answer.request().logprobs) return nullptr;
  if (IsChat(answer)) return {{"content", ScoresToJson(scores, tokenizer)}, {"refusal", nullptr}};
  Json json;
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    json[key] = Json::array();
  for (const DrawnToken& drawn : scores) {
    const std::string_view bytes = tokenizer.TokenBytes(drawn.id);
    json["tokens"].push_back(bytes);
    json["token_logprobs"].push_back(drawn.logprob);
    json["text_offset"].push_back(offset);
    offset += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    Json& likeliest = json["top_logprobs"].emplace_back(Json::object());
    for (const ScoredToken& other : drawn.likeliest)
      likeliest.emplace(tokenizer.Decode({&other.id, 1}), other.logprob);
    likeliest.emplace(tokenizer.Decode({&drawn.id, 1}), drawn.logprob);
  }
  return json;
}

Json ChoiceOf(size_t index, const char* key, Json value, Json logprobs = {},
              std::optional<FinishReason> reason = {}) {
  return {{"index", index},
          {key, std::move(value)},
          {"logprobs", std::move(logprobs)},
          {"finish_reason", reason ? Json(FinishReasonName(*reason)) : Json()}};
}

std::string FormatCompletion(const Answer& answer) {
  Json choices = Json::array();
  for (const Choice& choice : answer.choices()) {
    size_t offset = 0;
    choices.push_back(ChoiceOf(
        choices.size(), IsChat(answer) ? "message" : "text",
        IsChat(answer) ? Json::parse(ReplyToJson(choice.reply())) : Json(choice.reply().content),
        LogprobsOf(answer, choice.scores, offset), choice.finish_reason));
  }
  Json json = Envelope(answer, false, std::move(choices));
  json["usage"] = UsageOf(answer);
  return Dump(json);
}

class ChunkStream final : public EventStream {
 public:
  explicit ChunkStream(const Answer& answer) : answer_(answer), sent_(answer.choices().size()) {}

  std::string CatchUp() override {
    std::string events;
    for (size_t index = 0; index < sent_.size(); ++index) events += CatchUpWith(index);
    if (!answer_.has_ended()) return events;
    if (answer_.request().streams_usage) {
      Json last = Envelope(answer_, true, Json::array());
      last["usage"] = UsageOf(answer_);
      events += FormatEvent(last);
    }
    return events + "data: [DONE]\n\n";
  }

  std::string KeepAlive(const RequestProgress& progress) override {
    Json chunk =
        Chunk(std::ranges::find(sent_, false, &Sent::has_ended) - sent_.begin(), Nothing());
    chunk["progress"] = ToJson(progress);
    return FormatEvent(chunk);
  }

  std::string Fail(const ApiError& error) override {
    return FormatEvent({{"error", OpenAiErrorToJson(error)}});
  }

 private:
  struct Sent {
    bool has_begun = false;
    size_t part = 0;
    std::optional<size_t> bytes;  // Of that part, once it has begun.
    size_t scores = 0;
    size_t score_offset = 0;
    bool has_ended = false;
  };

  Json Nothing() const { return IsChat(answer_) ? Json::object() : Json(""); }

  Json Chunk(size_t index, Json delta, Json logprobs = {},
             std::optional<FinishReason> reason = {}) const {
    return Envelope(answer_, true,
                    Json::array({ChoiceOf(index, IsChat(answer_) ? "delta" : "text",
                                          std::move(delta), std::move(logprobs), reason)}));
  }

  Json Delta(const Choice& choice, const ReplyPart& part, std::string_view text,
             bool is_first) const {
    if (!IsChat(answer_)) return text;
    if (part.kind == ReplyPart::Kind::kReasoning) return {{"reasoning_content", text}};
    if (part.kind == ReplyPart::Kind::kContent) return {{"content", text}};
    Json call = {{"index", part.call}};
    if (is_first) {
      const ToolCall& made = choice.reply().tool_calls[part.call];
      call.update({{"id", made.id}, {"type", "function"}, {"function", {{"name", made.name}}}});
    }
    call["function"]["arguments"] = text;
    return {{"tool_calls", Json::array({call})}};
  }

  // Those that are not yet sent.
  Json TakeLogprobs(const Choice& choice, Sent& sent) const {
    if (sent.scores == choice.scores.size()) return nullptr;
    return LogprobsOf(
        answer_, std::span(choice.scores).subspan(std::exchange(sent.scores, choice.scores.size())),
        sent.score_offset);
  }

  std::string CatchUpWith(size_t index) {
    const Choice& choice = answer_.choices()[index];
    Sent& sent = sent_[index];
    std::string events;
    if (sent.has_ended) return events;
    if (!std::exchange(sent.has_begun, true) && IsChat(answer_)) {
      events += FormatEvent(Chunk(index, {{"role", "assistant"}, {"content", ""}}));
    }
    for (; sent.part < choice.parts.size(); ++sent.part, sent.bytes.reset()) {
      const ReplyPart& part = choice.parts[sent.part];
      const std::string_view text = std::string_view(part.text).substr(sent.bytes.value_or(0));
      if (!text.empty() || (!sent.bytes && part.kind == ReplyPart::Kind::kCall)) {
        const bool is_content = part.kind == ReplyPart::Kind::kContent;
        events += FormatEvent(Chunk(index, Delta(choice, part, text, !sent.bytes),
                                    is_content ? TakeLogprobs(choice, sent) : Json()));
      }
      sent.bytes = part.text.size();
      if (sent.part + 1 == choice.parts.size()) break;
    }
    sent.has_ended = choice.finish_reason.has_value();
    if (sent.has_ended)
      events +=
          FormatEvent(Chunk(index, Nothing(), TakeLogprobs(choice, sent), choice.finish_reason));
    return events;
  }

  const Answer& answer_;
  std::vector<Sent> sent_;
};

std::unique_ptr<EventStream> StreamCompletion(const Answer& answer) {
  return std::make_unique<ChunkStream>(answer);
}

}  // namespace

const Api kChatCompletionsApi = {"/v1/chat/completions", ParseChat, FormatCompletion,
                                 StreamCompletion, FormatOpenAiError};
const Api kCompletionsApi = {"/v1/completions", ParsePlain, FormatCompletion, StreamCompletion,
                             FormatOpenAiError};

}  // namespace deltafin
