#pragma once

#include <functional>
#include <utility>

#include "draft/drafter.h"
#include "text/tokenizer/json_tokenizer.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::draft {

// Lets a model with another vocabulary draft for K3, by way of the text.
class TextBridge {
 public:
  using NextLogits = std::function<std::vector<float>(std::span<const TokenId> text)>;

  TextBridge(std::shared_ptr<const text::Tokenizer> ours, text::JsonTokenizer theirs)
      : ours_(std::move(ours)), theirs_(std::move(theirs)) {}

  // The other model's tokens for the last one to two thousand of K3's. Their start moves seldom, so
  // that its cache lasts. Empty if the text ends inside a character.
  std::vector<TokenId> Translate(std::span<const TokenId> tokens) const;
  // The most tokens that Continue adds.
  static size_t MostSteps(size_t drafts) { return 2 * drafts + 1; }
  // Extends `translated` greedily while that is likely to be right, and returns K3's tokens for it.
  Proposal Continue(std::vector<TokenId> translated, size_t most, const NextLogits& next) const;

 private:
  std::shared_ptr<const text::Tokenizer> ours_;
  text::JsonTokenizer theirs_;
};

}  // namespace deltafin::draft
