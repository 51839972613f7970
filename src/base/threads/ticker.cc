#include "base/threads/ticker.h"

#include <chrono>
#include <utility>

namespace deltafin {

Ticker::Ticker(double pause_s, std::function<void()> tick)
    : thread_([this, pause_s, tick = std::move(tick)] {
        while (Pause(pause_s)) tick();
      }) {}

Ticker::~Ticker() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  stopped_.notify_one();
  thread_.join();
}

// Returns whether to go on.
bool Ticker::Pause(double seconds) {
  std::unique_lock lock(mutex_);
  return !stopped_.wait_for(lock, std::chrono::duration<double>(seconds),
                            [this] { return is_stopping_; });
}

}  // namespace deltafin
