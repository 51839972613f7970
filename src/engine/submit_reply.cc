// Apart from requests.cc, so that the fuzzer can prepare requests without linking the engine.

#include <memory>

#include "engine/requests.h"

namespace deltafin {

void SubmitReply(Engine& engine, const text::Tokenizer* tokenizer, const text::ChatRequest& chat,
                 GenerateRequest request, ReplySink sink, std::span<const TokenId> resumed) {
  const auto parser =
      tokenizer != nullptr ? std::make_shared<text::ReplyParser>(*tokenizer, chat) : nullptr;
  request.max_new -= resumed.size();
  for (const TokenId token : resumed) {
    request.prompt.push_back(token);
    request.logits_processor.Push(token);
    if (parser) parser->Push(token);
  }
  request.on_token = [parser, on_step = std::move(sink.on_step)](TokenId token,
                                                                 std::span<const float> logits) {
    if (!parser) {
      on_step({token, logits, {}, {}});
      return true;
    }
    const std::vector<text::ReplyEvent> events = parser->Push(token);
    on_step({token, logits, events, parser->reply(), parser->stopped()});
    return !parser->stopped();
  };
  request.on_end = [parser, on_end = std::move(sink.on_end)](GenerateResult generated) {
    ReplyResult result = {std::move(generated)};
    if (parser) {
      result.last_events = parser->Finish();
      result.reply = parser->reply();
      result.met_stop_string = !parser->stop_string().empty();
    }
    result.finish_reason = FinishReasonOf(result.ending, parser.get());
    on_end(std::move(result));
  };
  engine.Submit(std::move(request));
}

}  // namespace deltafin
