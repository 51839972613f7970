#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace deltafin::text {

// Ends a reply's thinking after so many tokens, by forcing the tags that lead to its answer. Copies
// are independent. The tokenizer must outlive it.
class ThinkingBudget {
 public:
  ThinkingBudget(const Tokenizer& tokenizer, size_t tokens, bool begins_in_thinking);

  // The forced next token, or nothing if the model may choose.
  std::optional<TokenId> ForcedToken() const;
  // Takes each token of the reply, forced or not.
  void Push(TokenId token);

 private:
  void EndTag();

  const Tokenizer* tokenizer_;
  TokenId open_, close_, separator_;
  std::vector<TokenId> to_answer_;
  size_t forced_ = 0;  // How many of `to_answer_` have come.
  size_t tokens_left_;
  bool is_thinking_;
  std::optional<TokenId> tag_marker_;  // While inside a tag, the marker that began it.
  std::string tag_;
};

}  // namespace deltafin::text
