#pragma once

#include <atomic>

#include "base/error.h"

namespace deltafin {

// Asks long work to stop. Request() is safe on any thread and in a signal handler.
class Cancellation {
 public:
  Cancellation() = default;
  // It is also requested when its parent is, which may be null.
  explicit Cancellation(const Cancellation* parent) : parent_(parent) {}

  void Request() { requested_.store(true); }
  void ThrowIfRequested() const {
    if (parent_ != nullptr) parent_->ThrowIfRequested();
    if (requested_.load()) throw Error(ErrorKind::kCancelled, "interrupted");
  }

 private:
  const Cancellation* parent_ = nullptr;
  std::atomic<bool> requested_ = false;
};

}  // namespace deltafin
