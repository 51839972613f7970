#include "text/reply/thinking_budget.h"

#include "text/grammar/markup_ids.h"

namespace deltafin::text {

ThinkingBudget::ThinkingBudget(const Tokenizer& tokenizer, size_t tokens, bool begins_in_thinking)
    : tokenizer_(&tokenizer),
      open_(tokenizer.RequireSpecial(kOpenMarker)),
      close_(tokenizer.RequireSpecial(kCloseMarker)),
      separator_(tokenizer.RequireSpecial(kSeparatorMarker)),
      to_answer_(grammar::MarkupIds(tokenizer).Close("think").Open("response").Take()),
      tokens_left_(tokens),
      is_thinking_(begins_in_thinking) {}

std::optional<TokenId> ThinkingBudget::ForcedToken() const {
  if (!is_thinking_ || tokens_left_ > 0 || tag_marker_) return std::nullopt;
  return to_answer_[forced_];
}

void ThinkingBudget::Push(TokenId token) {
  if (ForcedToken()) {
    forced_ = (forced_ + 1) % to_answer_.size();
    is_thinking_ = forced_ > 0;
  } else if (token == open_ || token == close_ || token == separator_) {
    EndTag();
    if (token != separator_) tag_marker_ = token;
  } else if (tag_marker_) {
    tag_ += tokenizer_->TokenBytes(token);
  } else if (is_thinking_) {
    --tokens_left_;
  }
}

// Reads a tag as ReplyParser does. Thinking that is opened again draws on the same budget.
void ThinkingBudget::EndTag() {
  const std::string_view name = TagName(tag_);
  if (tag_marker_ == open_) {
    if (name == "think") is_thinking_ = true;
    if (name == "response" || name == "tools" || name == "call") is_thinking_ = false;
  } else if (tag_marker_) {
    if (name.empty() || name == "think" || name == "response" || name == "message")
      is_thinking_ = false;
  }
  tag_marker_.reset();
  tag_.clear();
}

}  // namespace deltafin::text
