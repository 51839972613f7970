#include "text/reply/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/markup.h"

namespace deltafin::text {
namespace {

using Place = ReplyBuilder::Place;

// The model continues inside the channel that the prompt opened.
Place StartingPlace(const ChatRequest& request) {
  return request.BeginsInThinking() ? Place::kThink : Place::kResponse;
}

}  // namespace

std::vector<TokenId> StopIds(const Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  for (const auto& id : {tokenizer.FindSpecial(kEndOfMessageMarker), tokenizer.eos()}) {
    if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
  }
  return ids;
}

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const ChatRequest& request,
                         std::string call_id_prefix)
    : builder_(StartingPlace(request), request.options.stop, std::move(call_id_prefix)),
      decoder_(tokenizer),
      stop_ids_(StopIds(tokenizer)) {
  if (!request.is_chat()) return;
  open_id_ = tokenizer.RequireSpecial(kOpenMarker);
  close_id_ = tokenizer.RequireSpecial(kCloseMarker);
  separator_id_ = tokenizer.RequireSpecial(kSeparatorMarker);
}

// Sorts ids into tags and text for the builder.
std::vector<ReplyEvent> ReplyParser::Push(TokenId id) {
  if (stopped()) return {};
  const bool is_stop = std::ranges::count(stop_ids_, id) > 0;
  const bool begins_tag = id == open_id_ || id == close_id_;
  last_place_ = Place::kBetweenChannels;
  if (!is_stop && !begins_tag && id != separator_id_) {
    Text(decoder_.Push(id));
    if (!tag_marker_) last_place_ = builder_.place();
    return builder_.TakeEvents();
  }
  Text(decoder_.Finish());
  EndTag();
  if (begins_tag) tag_marker_ = id;
  if (is_stop) {
    builder_.End();
    met_stop_id_ = true;
  }
  return builder_.TakeEvents();
}

// A chat's reply leaves out a character that its limit has cut, so that it can be continued.
std::vector<ReplyEvent> ReplyParser::Finish() {
  if (!open_id_) Text(decoder_.Finish());
  builder_.Flush();
  return builder_.TakeEvents();
}

void ReplyParser::Text(std::string_view text) {
  if (tag_marker_) {
    tag_ += text;
  } else {
    builder_.Text(text);
  }
}

// Any marker ends a tag, since the model sometimes leaves out the separator.
void ReplyParser::EndTag() {
  if (!tag_marker_) return;
  if (tag_marker_ == open_id_) {
    builder_.Open(tag_);
  } else {
    builder_.Close(tag_);
  }
  tag_marker_.reset();
  tag_.clear();
}

}  // namespace deltafin::text
