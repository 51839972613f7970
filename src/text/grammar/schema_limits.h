#pragma once

// Schemas come from clients, so all that grows with one has a bound.

#include <cstddef>

#include "base/fail.h"

namespace deltafin::text::grammar {

inline constexpr int kMaxNesting = 64;  // Bounds values, references and a pattern's groups.
inline constexpr size_t kMaxAlternatives = 256;
inline constexpr size_t kMaxOpenAlternatives = 1024;  // Counts those of enclosing values too.
inline constexpr size_t kMaxPatternStates = 4096;

// Bounds the time and memory of compiling. A step is roughly a byte kept or an edge followed.
class WorkBudget {
 public:
  static constexpr size_t kMostSteps = 20'000'000;

  explicit WorkBudget(size_t steps = kMostSteps) : steps_(steps) {}

  // Throws kUnsupported once the budget is used up, and on every later call.
  void Spend(size_t steps) {
    spent_ += steps;
    if (spent_ > steps_) Fail(ErrorKind::kUnsupported, "it is too large to enforce; simplify it");
  }

  // Refunds work that used up the budget and kept nothing, so that the rest of a loose schema can
  // still be enforced. The time is not got back, so this works only a few times.
  void RefundTo(size_t spent) {
    if (spent_ <= steps_ || spent > steps_ || refunds_left_ == 0) return;
    --refunds_left_;
    spent_ = spent;
  }

  size_t spent() const { return spent_; }

 private:
  size_t steps_;
  size_t spent_ = 0;
  int refunds_left_ = 3;
};

}  // namespace deltafin::text::grammar
