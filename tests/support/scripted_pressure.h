#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "weights/pressure/balloon.h"

namespace deltafin {

// A system whose clock and memory pressure move only when a test says so. Any thread may read it.
class ScriptedPressure {
 public:
  PressureSource source() {
    return {[this] { return now_s_.load(); },
            [this] { return MemoryPressure{shortage_bytes_.exchange(0), room_bytes_}; }};
  }

  // The next reading, which is then due, is the only one to show it.
  void BeShortOf(size_t bytes) {
    room_bytes_ = 0;
    shortage_bytes_ = bytes;
    now_s_ = now_s_ + Balloon::kPollIntervalS;
  }
  void HaveRoomMuchLater() {
    room_bytes_ = SIZE_MAX;
    now_s_ = now_s_ + PressurePolicy::kLongestWaitS;
  }
  bool is_short() const { return shortage_bytes_ > 0; }

 private:
  std::atomic<double> now_s_ = 0;
  std::atomic<size_t> shortage_bytes_ = 0;
  std::atomic<size_t> room_bytes_ = 0;
};

// Waits for another thread to make `condition` true. It gives up, so that a failure is no hang.
inline bool Eventually(const std::function<bool()>& condition) {
  for (int naps = 0; naps < 6000 && !condition(); ++naps)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

}  // namespace deltafin
