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

// Holds a reply to its request's `response_format`, `tool_choice` and tool schemas, and leaves the
// thinking free; see docs/constraints.md. It is cheap to copy, and a copy goes its own way. Each is
// for one thread at a time, while For() may be called on many with one tokenizer.
class ReplyConstraint {
 public:
  // Nothing if the request leaves the reply free. The tokenizer must outlive it; the request need
  // not. Throws kInvalidInput for a malformed or unsatisfiable schema, an undeclared tool or
  // stop strings beside a JSON format, and kUnsupported for a schema that must be enforced and
  // cannot be. Compiling takes at most about twice `most_steps` bytes.
  static std::optional<ReplyConstraint> For(const Tokenizer& tokenizer, const ChatRequest& request,
                                            size_t most_steps = grammar::WorkBudget::kMostSteps);

  // The paths of what loose schemas had to pass over.
  const std::vector<std::string>& unenforced() const;
  // A bound on what all its copies hold together.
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
