#include "engine/sampling/logits_processor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace deltafin {

LogitsProcessor::LogitsProcessor(const text::RequestOptions& options,
                                 std::span<const TokenId> prompt,
                                 std::optional<text::ReplyConstraint> constraint,
                                 std::optional<text::ThinkingBudget> budget)
    : frequency_(options.frequency_penalty),
      presence_(options.presence_penalty),
      repetition_(options.repetition_penalty),
      biases_(options.logit_bias),
      constraint_(std::move(constraint)),
      budget_(std::move(budget)) {
  if (repetition_ == 1) return;
  for (const TokenId token : prompt) counts_.try_emplace(token);
}

bool LogitsProcessor::is_neutral() const {
  return !has_penalties() && biases_.empty() && !constraint_ && !budget_;
}

size_t LogitsProcessor::CopyBytes() const {
  constexpr size_t kBytesPerCount = 64;
  return counts_.size() * kBytesPerCount + biases_.size() * sizeof(biases_[0]);
}

size_t LogitsProcessor::CountAllowed(std::span<const TokenId> tokens, size_t vocab) const {
  if (!constraint_ && !budget_) return tokens.size();
  LogitsProcessor trial = *this;
  std::vector<float> logits;
  for (size_t count = 0; count < tokens.size(); ++count) {
    logits.assign(vocab, 0);
    trial.Apply(logits);
    if (static_cast<size_t>(tokens[count]) >= vocab || std::isinf(logits[tokens[count]]))
      return count;
    trial.Push(tokens[count]);
  }
  return tokens.size();
}

void LogitsProcessor::RequireWithin(size_t vocab) const {
  for (const auto& [token, bias] : biases_) {
    if (static_cast<size_t>(token) < vocab) continue;
    Fail(ErrorKind::kInvalidInput, "`logit_bias` has the id {}, and this model's end at {}", token,
         vocab - 1);
  }
}

void LogitsProcessor::Apply(std::span<float> logits) const {
  for (const auto& [token, count] : counts_) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / repetition_ : logit * repetition_;
    if (count > 0) logit -= presence_ + frequency_ * count;
  }
  for (const auto& [token, bias] : biases_) logits[token] += bias;
  if (const std::optional<TokenId> forced = budget_ ? budget_->ForcedToken() : std::nullopt) {
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[*forced] = 0;
  } else if (constraint_) {
    constraint_->Mask(logits);
  }
}

void LogitsProcessor::Push(TokenId token) {
  if (has_penalties()) ++counts_[token];
  if (constraint_) constraint_->Push(token);
  if (budget_) budget_->Push(token);
}

}  // namespace deltafin
