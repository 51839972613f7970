#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/stopwatch.h"

namespace deltafin::io {

// Whether it comes true within a time that only a hang exceeds.
inline bool Eventually(const std::function<bool()>& is_true) {
  for (const Stopwatch waited; waited.seconds() < 60;) {
    if (is_true()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

// Holds the threads that come to it while it is shut.
class Gate {
 public:
  void Shut() { Set(true); }
  void Open() { Set(false); }
  void Pass() {
    std::unique_lock lock(mutex_);
    ++held_;
    changed_.wait(lock, [&] { return !is_shut_; });
    --held_;
  }
  size_t held() {
    const std::scoped_lock lock(mutex_);
    return held_;
  }

 private:
  void Set(bool is_shut) {
    const std::scoped_lock lock(mutex_);
    is_shut_ = is_shut;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_shut_ = false;
  size_t held_ = 0;
};

}  // namespace deltafin::io
