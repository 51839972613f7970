#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace deltafin {

// Calls a function on a thread of its own, with a pause before each call, until it is destroyed.
class Ticker {
 public:
  // `tick` must not throw.
  Ticker(double pause_s, std::function<void()> tick);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker();

 private:
  bool Pause(double seconds);

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace deltafin
