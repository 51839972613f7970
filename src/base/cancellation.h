#pragma once

#include <atomic>

#include "base/error.h"

namespace deltafin {

// Asks long work to stop. Request() is safe on any thread and in a signal handler.
class Cancellation {
 public:
  void Request() { requested_.store(true); }
  void ThrowIfRequested() const {
    if (requested_.load()) throw Error(ErrorKind::kCancelled, "interrupted");
  }

 private:
  std::atomic<bool> requested_ = false;
};

}  // namespace deltafin
