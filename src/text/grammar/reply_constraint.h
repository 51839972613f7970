#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema_limits.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text {

// Constrained decoding: masks logits so that a reply fits its request's `response_format`,
// `tool_choice` and tool schemas, and leaves the thinking free; see docs/guide/api.md. Copies are
// cheap and independent. Each is for one thread at a time, while For() may be called on many with
// one tokenizer.
class ReplyConstraint {
 public:
  // Compiles the request's constraint, or returns nothing if the reply is free. The tokenizer must
  // outlive it; the request need not. Throws kInvalidInput for a malformed or unsatisfiable schema,
  // an undeclared tool or stop strings beside a JSON format, and kUnsupported for a schema that
  // must be enforced and cannot be. Compiling takes at most about twice `most_steps` bytes.
  static std::optional<ReplyConstraint> For(const Tokenizer& tokenizer, const ChatRequest& request,
                                            size_t most_steps = grammar::WorkBudget::kMostSteps);

  // The JSON paths of the keywords that non-strict schemas leave unenforced.
  const std::vector<std::string>& unenforced() const;
  // An upper bound on the memory that all copies of this constraint hold together.
  size_t shared_bytes() const;

  // Sets the logit of every token that may not come next to -infinity. At least one stays.
  // `logits` may be longer than the tokenizer's size.
  void Mask(std::span<float> logits) const;
  // Takes a token that Mask() allowed.
  void Push(TokenId token);

 private:
  class State;

  explicit ReplyConstraint(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace deltafin::text
