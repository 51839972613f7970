#pragma once

#include <atomic>

#include "base/error.h"

namespace deltafin {

// Asks long work to stop. Request() is safe on any thread and in a signal handler.
class Cancellation {
 public:
  Cancellation() = default;
  // A request to `parent`, which may be null, also counts as one to this.
  explicit Cancellation(const Cancellation* parent) : parent_(parent) {}

  void Request() { requested_.store(true); }
  void Withdraw() { requested_.store(false); }
  bool is_requested() const {
    return requested_.load() || (parent_ != nullptr && parent_->is_requested());
  }
  void ThrowIfRequested() const {
    if (is_requested()) throw Error(ErrorKind::kCancelled, "interrupted");
  }

 private:
  const Cancellation* parent_ = nullptr;
  std::atomic<bool> requested_ = false;
};

}  // namespace deltafin
