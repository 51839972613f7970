#include "text/grammar/reply_constraint.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "text/grammar/call_arguments.h"
#include "text/grammar/markup_ids.h"
#include "text/grammar/reply_plan.h"
#include "text/grammar/token_filter.h"

namespace deltafin::text {
namespace {

using grammar::MarkupIds;
using grammar::ReplyPlan;

enum class Stage { kThink, kResponse, kTools, kCall, kKey, kType, kValue, kEnded };

// Markup that leads out of a stage. No exit's ids begin with all those of another.
struct Exit {
  std::vector<TokenId> ids;
  Stage to;
  std::string name;  // The tool or the key that this exit chooses.
  JsonValue::Type type = JsonValue::Type::kNull;
};

// The special tokens follow all the ordinary ones.
size_t CountOrdinary(const Tokenizer& tokenizer) {
  TokenId count = tokenizer.size();
  while (tokenizer.FindSpecial(tokenizer.TokenBytes(count - 1)) == count - 1) --count;
  return count;
}

}  // namespace

// A reply alternates between text, which is matched by its bytes, and markup, whose ids are fixed.
class ReplyConstraint::State {
 public:
  State(const Tokenizer& tokenizer, ReplyPlan plan, const ChatRequest& request)
      : tokenizer_(tokenizer),
        ordinary_count_(CountOrdinary(tokenizer)),
        plan_(std::make_shared<const ReplyPlan>(std::move(plan))) {
    Markup().Open("message").EndMessage();  // Refuses a tokenizer without the markers at once.
    Enter({.to = request.BeginsInThinking() ? Stage::kThink : Stage::kResponse});
    if (const std::string begun = request.ContinuedContent(); text_.alive() && !begun.empty()) {
      text_ = text_.After(begun);
      has_text_ = true;
      if (text_.alive()) return;
      Fail(ErrorKind::kInvalidInput,
           "`{}` asks for JSON that cannot begin as the message to be continued does; change one "
           "of them",
           request.response_format.path);
    }
  }

  const ReplyPlan& plan() const { return *plan_; }

  void Mask(std::span<float> logits) const {
    DELTAFIN_ASSERT(logits.size() >= tokenizer_.size());
    std::vector<std::pair<TokenId, float>> kept;
    for (const Exit& exit : ExitsLeft()) {
      const TokenId id = exit.ids[markup_.size()];
      kept.emplace_back(id, logits[id]);
    }
    const size_t text_count = free_text_ || text_.alive() ? ordinary_count_ : 0;
    if (text_.alive() && !InMarkup()) {
      grammar::MaskByMatcher(tokenizer_, text_, logits.first(text_count));
    }
    std::ranges::fill(logits.subspan(InMarkup() ? 0 : text_count),
                      -std::numeric_limits<float>::infinity());
    for (const auto& [id, logit] : kept) logits[id] = logit;
  }

  void Push(TokenId token) {
    const bool is_ordinary = token >= 0 && std::cmp_less(token, ordinary_count_);
    // Other text is left by a marker, so its ordinary tokens need no look at the exits.
    const bool may_be_markup =
        !is_ordinary || !markup_.empty() || stage_ == Stage::kKey || stage_ == Stage::kType;
    if (!may_be_markup) {
      text_ = text_.After(tokenizer_.TokenBytes(token));
      has_text_ = true;
      DELTAFIN_ASSERT(free_text_ || text_.alive());
      return;
    }
    bool continues_exit = false;
    for (const Exit& exit : ExitsLeft()) {
      if (exit.ids[markup_.size()] != token) continue;
      continues_exit = true;
      if (exit.ids.size() == markup_.size() + 1) {
        Enter(exit);
        return;
      }
    }
    markup_.push_back(token);
    if (stage_ == Stage::kKey) text_ = text_.After(tokenizer_.TokenBytes(token));
    DELTAFIN_ASSERT(continues_exit || (stage_ == Stage::kKey && is_ordinary && text_.alive()));
  }

 private:
  MarkupIds Markup() const { return MarkupIds(tokenizer_); }

  // A key is text and markup at once, until it is known whether it is a declared one.
  bool InMarkup() const { return !markup_.empty() && stage_ != Stage::kKey; }

  void Enter(const Exit& exit) {
    if (stage_ == Stage::kValue) arguments_.EndValue(text_);
    if (stage_ == Stage::kTools && exit.to == Stage::kCall) {
      arguments_ = grammar::CallArguments(*plan_->tools.at(exit.name));
      ++call_count_;
    }
    stage_ = exit.to;
    markup_.clear();
    text_ = {};
    has_text_ = false;
    const bool in_content = stage_ == Stage::kResponse && !plan_->must_call;
    free_text_ = stage_ == Stage::kThink || (in_content && !plan_->content);
    if (in_content && plan_->content) text_.ExpectDocument(plan_->content->root());
    if (stage_ == Stage::kKey && arguments_.TakesOtherKeys()) text_ = grammar::OtherKeyMatcher();
    if (stage_ == Stage::kType) key_ = exit.name;
    if (stage_ == Stage::kValue) text_ = arguments_.BeginValue(key_, exit.type);
  }

  // The exits that begin with the markup so far.
  std::vector<Exit> ExitsLeft() const {
    std::vector<Exit> exits = Exits();
    std::erase_if(exits, [&](const Exit& exit) {
      return std::ranges::mismatch(markup_, exit.ids).in1 != markup_.end();
    });
    return exits;
  }

  std::vector<Exit> Exits() const {
    std::vector<Exit> exits;
    const auto add = [&](MarkupIds& markup, Stage to) -> Exit& {
      exits.push_back({markup.Take(), to});
      return exits.back();
    };
    switch (stage_) {
      case Stage::kThink:
        add(Markup().Close("think").Open("response"), Stage::kResponse);
        break;
      case Stage::kResponse: {
        const bool whole = !plan_->content || text_.finished();
        if (whole && !plan_->must_call) add(Markup().Close("response").EndMessage(), Stage::kEnded);
        if ((whole || !has_text_) && !plan_->tools.empty()) {
          add(Markup().Close("response").Open("tools"), Stage::kTools);
        }
        break;
      }
      case Stage::kTools:
        if (call_count_ > 0) add(Markup().Close("tools").EndMessage(), Stage::kEnded);
        if (call_count_ > 0 && plan_->single_call) break;
        for (const auto& [name, parameters] : plan_->tools) {
          MarkupIds call = Markup();
          call.BeginOpen("call").Key("tool").Value(name);
          add(call.Key("index").Value(std::to_string(call_count_ + 1)).EndTag(), Stage::kCall)
              .name = name;
        }
        break;
      case Stage::kCall:
        if (arguments_.CanEnd()) add(Markup().Close("call"), Stage::kTools);
        if (arguments_.TakesOtherKeys() || !arguments_.KeysLeft().empty()) {
          add(Markup().BeginOpen("argument").Key("key"), Stage::kKey);
        }
        break;
      case Stage::kKey:
        for (const std::string& key : arguments_.KeysLeft()) {
          add(Markup().Value(key), Stage::kType).name = key;
        }
        if (const std::string key = tokenizer_.Decode(markup_);
            text_.finished() && !arguments_.TypesOf(key).empty()) {
          add(Markup().Append(markup_).Value(""), Stage::kType).name = key;
        }
        break;
      case Stage::kType:
        for (const JsonValue::Type type : arguments_.TypesOf(key_)) {
          add(Markup().Key("type").Value(JsonTypeName(type)).EndTag(), Stage::kValue).type = type;
        }
        break;
      case Stage::kValue:
        if (text_.finished()) add(Markup().Close("argument"), Stage::kCall);
        break;
      case Stage::kEnded:
        add(Markup().Marker(kEndOfMessageMarker), Stage::kEnded);
        break;
    }
    return exits;
  }

  const Tokenizer& tokenizer_;
  size_t ordinary_count_;
  std::shared_ptr<const ReplyPlan> plan_;

  Stage stage_ = Stage::kThink;
  std::vector<TokenId> markup_;  // The ids read so far of an exit's markup.
  bool free_text_ = false;
  grammar::ValueMatcher text_;  // Dead where text is free, or there is none.
  bool has_text_ = false;

  int call_count_ = 0;
  grammar::CallArguments arguments_;
  std::string key_;
};

ReplyConstraint::ReplyConstraint(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::optional<ReplyConstraint> ReplyConstraint::For(const Tokenizer& tokenizer,
                                                    const ChatRequest& request, size_t most_steps) {
  std::optional<ReplyPlan> plan = grammar::PlanReply(request, most_steps);
  if (!plan) return std::nullopt;
  return ReplyConstraint(std::make_shared<const State>(tokenizer, std::move(*plan), request));
}

const std::vector<std::string>& ReplyConstraint::unenforced() const {
  return state_->plan().unenforced;
}

size_t ReplyConstraint::shared_bytes() const { return state_->plan().steps; }

void ReplyConstraint::Mask(std::span<float> logits) const { state_->Mask(logits); }

void ReplyConstraint::Push(TokenId token) {
  auto next = std::make_shared<State>(*state_);
  next->Push(token);
  state_ = std::move(next);
}

}  // namespace deltafin::text
