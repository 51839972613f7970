#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/api.h"
#include "engine/generate.h"
#include "text/reply/reply_parser.h"

namespace deltafin::api {

struct ScoredToken {
  TokenId id = 0;
  float logprob = 0;
};

struct DrawnToken : ScoredToken {
  std::vector<ScoredToken> likeliest;  // Best first.

  // By the model's own logits, and only if they are wanted.
  static DrawnToken From(TokenId id, std::span<const float> logits, std::optional<size_t> logprobs);
};

// A stretch of one kind in a reply. Each but the last is complete.
struct ReplyPart {
  enum class Kind { kReasoning, kContent, kCall };
  Kind kind = Kind::kContent;
  std::string text;                        // For a call, its arguments, or a custom tool's input.
  size_t call = 0;                         // Its place in Reply::tool_calls.
  const text::ToolOrigin* tool = nullptr;  // Of a call, if the request has one for it.

  bool is_custom_call() const { return tool != nullptr && tool->type == "custom"; }
};

struct Choice {
  text::ReplyParser parser;
  std::vector<ReplyPart> parts;    // If it begins in thinking, the first is that, even if empty.
  std::vector<DrawnToken> scores;  // Of the content's tokens, if wanted.
  std::vector<DrawnToken> reasoning_scores;  // Kept while the reasoning may prove to be the answer.
  size_t tokens = 0;
  size_t reasoning_tokens = 0;
  std::optional<text::FinishReason> finish_reason;

  const text::Reply& reply() const { return parser.reply(); }
};

// What a request has been given so far. Whole and streamed replies are both written from it, so
// they cannot differ. The tokenizer must outlive it.
class Answer {
 public:
  Answer(std::string id, std::shared_ptr<const ApiRequest> request,
         const text::Tokenizer& tokenizer, size_t prompt_tokens);

  // Returns whether that choice goes on.
  bool Push(size_t choice, const DrawnToken& token);
  void End(size_t choice, Ending ending);
  void set_cached_tokens(size_t tokens) { cached_tokens_ = std::min(tokens, prompt_tokens_); }

  bool has_ended() const;
  const std::string& id() const { return id_; }
  int64_t created() const { return created_; }
  const ApiRequest& request() const { return *request_; }
  const text::Tokenizer& tokenizer() const { return *tokenizer_; }
  std::span<const Choice> choices() const { return choices_; }

  size_t prompt_tokens() const { return prompt_tokens_; }
  size_t cached_tokens() const { return cached_tokens_; }
  size_t reply_tokens() const;
  size_t reasoning_tokens() const;

 private:
  void AddEvents(const std::vector<text::ReplyEvent>& events, Choice& choice) const;

  std::string id_;
  int64_t created_;
  std::shared_ptr<const ApiRequest> request_;
  const text::Tokenizer* tokenizer_;
  size_t prompt_tokens_;
  size_t cached_tokens_ = 0;
  std::vector<Choice> choices_;
};

// The generation for another of a request's answers, from that for its first.
GenerateRequest ForChoice(size_t choice, GenerateRequest first);

}  // namespace deltafin::api
