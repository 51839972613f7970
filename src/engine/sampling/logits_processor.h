#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "text/chat/chat_request.h"
#include "text/grammar/reply_constraint.h"
#include "text/reply/thinking_budget.h"

namespace deltafin {

// Adjusts the logits before sampling: penalties and biases, then the grammar constraint or the
// thinking budget. Copies are independent.
class LogitsProcessor {
 public:
  LogitsProcessor() = default;
  LogitsProcessor(const text::RequestOptions& options, std::span<const TokenId> prompt,
                  std::optional<text::ReplyConstraint> constraint,
                  std::optional<text::ThinkingBudget> budget = {});

  bool is_neutral() const;
  // Throws kInvalidInput if a bias names an id outside the vocabulary.
  void RequireWithin(size_t vocab) const;

  const std::optional<text::ReplyConstraint>& constraint() const { return constraint_; }
  // The heap that a copy takes, not counting the constraint's shared schemas.
  size_t CopyBytes() const;
  // The length of the longest prefix of `tokens` that the constraint and the budget allow.
  size_t CountAllowed(std::span<const TokenId> tokens, size_t vocab) const;

  void Apply(std::span<float> logits) const;
  // Call with each token of the reply.
  void Push(TokenId token);

 private:
  bool has_penalties() const { return frequency_ != 0 || presence_ != 0 || repetition_ != 1; }

  float frequency_ = 0;
  float presence_ = 0;
  float repetition_ = 1;
  std::vector<std::pair<TokenId, float>> biases_;
  std::map<TokenId, size_t> counts_;  // Uses in the reply; 0 for tokens only in the prompt.
  std::optional<text::ReplyConstraint> constraint_;
  std::optional<text::ThinkingBudget> budget_;
};

}  // namespace deltafin
