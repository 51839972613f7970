#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "text/chat/chat_request.h"
#include "text/grammar/reply_constraint.h"
#include "text/reply/thinking_budget.h"

namespace deltafin {

// What a request does to the logits before a token is drawn: its penalties and biases, and then its
// constraint and its budget for thinking. A copy goes its own way.
class LogitsProcessor {
 public:
  LogitsProcessor() = default;
  LogitsProcessor(const text::RequestOptions& options, std::span<const TokenId> prompt,
                  std::optional<text::ReplyConstraint> constraint,
                  std::optional<text::ThinkingBudget> budget = {});

  bool is_neutral() const;
  // Throws kInvalidInput if a bias is for no token.
  void RequireWithin(size_t vocab) const;

  const std::optional<text::ReplyConstraint>& constraint() const { return constraint_; }
  // What a copy takes, beside the constraint's schemas.
  size_t CopyBytes() const;
  // How many of those tokens, from the first, it could have drawn.
  size_t CountAllowed(std::span<const TokenId> tokens, size_t vocab) const;

  void Apply(std::span<float> logits) const;
  // Each token of the reply.
  void Push(TokenId token);

 private:
  bool has_penalties() const { return frequency_ != 0 || presence_ != 0 || repetition_ != 1; }

  float frequency_ = 0;
  float presence_ = 0;
  float repetition_ = 1;
  std::vector<std::pair<TokenId, float>> biases_;
  std::map<TokenId, size_t> counts_;  // In the reply. Those that only the prompt has count 0.
  std::optional<text::ReplyConstraint> constraint_;
  std::optional<text::ThinkingBudget> budget_;
};

}  // namespace deltafin
