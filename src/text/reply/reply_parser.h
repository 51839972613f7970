#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat/chat_request.h"
#include "text/reply/reply.h"
#include "text/reply/reply_builder.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text {

// The tokens that end a reply: <|end_of_msg|> and the EOS, as far as the tokenizer has them.
std::vector<TokenId> StopIds(const Tokenizer& tokenizer);

// Reads the ids that the model generates for a request. Markers are known by id, so text that
// spells one stays text, and missing or nameless closing tags are tolerated: no sequence of ids is
// an error. A plain completion is all content. The request's stop strings apply to the content.
//
// reply() is built from the events alone, so a streamed reply and a whole one cannot differ.
class ReplyParser {
 public:
  // The tokenizer must outlive the parser; the request need not. Calls get the ids
  // `call_id_prefix` + 1, 2, ... Throws kUnsupported for a chat if the tokenizer lacks the markers.
  ReplyParser(const Tokenizer& tokenizer, const ChatRequest& request,
              std::string call_id_prefix = "call_");

  // Takes the next id, the stop token included. Ignored once stopped().
  std::vector<ReplyEvent> Push(TokenId id);
  // Call when no more ids will come: releases text that was held back.
  std::vector<ReplyEvent> Finish();

  // Whether the last id was part of the reasoning, or of the content. Markup and calls are neither.
  bool was_reasoning() const { return last_place_ == ReplyBuilder::Place::kThink; }
  bool was_content() const { return last_place_ == ReplyBuilder::Place::kResponse; }

  // Whether a stop token or a stop string has been met, so that generation should end.
  bool stopped() const { return met_stop_id_ || !stop_string().empty(); }
  // The stop string that was met, else empty.
  const std::string& stop_string() const { return builder_.stop_string(); }
  // kToolCalls if a call was completed, else kStop if the reply reached its end, else kLength.
  FinishReason finish_reason() const { return builder_.finish_reason(); }
  // All events so far, joined. A call that was cut off keeps its unfinished arguments.
  const Reply& reply() const { return builder_.reply(); }

 private:
  void Text(std::string_view text);
  void EndTag();

  ReplyBuilder builder_;
  StreamDecoder decoder_;
  std::vector<TokenId> stop_ids_;
  // A plain completion has no markers.
  std::optional<TokenId> open_id_;
  std::optional<TokenId> close_id_;
  std::optional<TokenId> separator_id_;

  std::optional<TokenId> tag_marker_;  // While inside a tag, the marker that began it.
  std::string tag_;
  ReplyBuilder::Place last_place_ = ReplyBuilder::Place::kBetweenChannels;
  bool met_stop_id_ = false;
};

}  // namespace deltafin::text
