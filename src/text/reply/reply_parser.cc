#include "text/reply/reply_parser.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/chat/markup.h"
#include "text/reply/reply_builder.h"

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

// Sorts ids into tags and text for the builder.
class ReplyParser::State {
 public:
  State(const Tokenizer& tokenizer, const ChatRequest& request, std::string call_id_prefix)
      : builder(StartingPlace(request), request.options.stop, std::move(call_id_prefix)),
        decoder_(tokenizer),
        stop_ids_(StopIds(tokenizer)) {
    if (!request.is_chat()) return;
    open_id_ = tokenizer.RequireSpecial(kOpenMarker);
    close_id_ = tokenizer.RequireSpecial(kCloseMarker);
    separator_id_ = tokenizer.RequireSpecial(kSeparatorMarker);
  }

  void Push(TokenId id) {
    if (stopped()) return;
    const bool is_stop = std::ranges::count(stop_ids_, id) > 0;
    const bool begins_tag = id == open_id_ || id == close_id_;
    last_place = Place::kBetweenChannels;
    if (!is_stop && !begins_tag && id != separator_id_) {
      Text(decoder_.Push(id));
      if (!tag_marker_) last_place = builder.place();
      return;
    }
    Text(decoder_.Finish());
    EndTag();
    if (begins_tag) tag_marker_ = id;
    if (is_stop) {
      builder.End();
      met_stop_id_ = true;
    }
  }

  // A chat's reply leaves out a character that its limit has cut, so that it can be continued.
  void Finish() {
    if (!open_id_) Text(decoder_.Finish());
    builder.Flush();
  }

  bool stopped() const { return met_stop_id_ || !builder.stop_string().empty(); }

  ReplyBuilder builder;
  Place last_place = Place::kBetweenChannels;

 private:
  void Text(std::string_view text) {
    if (tag_marker_) {
      tag_ += text;
    } else {
      builder.Text(text);
    }
  }

  // Any marker ends a tag, since the model sometimes leaves out the separator.
  void EndTag() {
    if (!tag_marker_) return;
    if (tag_marker_ == open_id_) {
      builder.Open(tag_);
    } else {
      builder.Close(tag_);
    }
    tag_marker_.reset();
    tag_.clear();
  }

  StreamDecoder decoder_;
  std::vector<TokenId> stop_ids_;
  // A plain completion has no markers.
  std::optional<TokenId> open_id_;
  std::optional<TokenId> close_id_;
  std::optional<TokenId> separator_id_;

  std::optional<TokenId> tag_marker_;  // While inside a tag, the marker that began it.
  std::string tag_;
  bool met_stop_id_ = false;
};

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const ChatRequest& request,
                         std::string call_id_prefix)
    : state_(std::make_unique<State>(tokenizer, request, std::move(call_id_prefix))) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::Push(TokenId id) {
  state_->Push(id);
  return state_->builder.TakeEvents();
}

std::vector<ReplyEvent> ReplyParser::Finish() {
  state_->Finish();
  return state_->builder.TakeEvents();
}

bool ReplyParser::was_reasoning() const { return state_->last_place == Place::kThink; }
bool ReplyParser::was_content() const { return state_->last_place == Place::kResponse; }
bool ReplyParser::stopped() const { return state_->stopped(); }
const std::string& ReplyParser::stop_string() const { return state_->builder.stop_string(); }
FinishReason ReplyParser::finish_reason() const { return state_->builder.finish_reason(); }
const Reply& ReplyParser::reply() const { return state_->builder.reply(); }

}  // namespace deltafin::text
