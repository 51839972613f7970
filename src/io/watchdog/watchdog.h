#pragma once

// Reports waits that cannot be abandoned, and ends a process that they keep from stopping. Stored
// data survives that, as it does kill -9.

#include <condition_variable>
#include <cstddef>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "io/watchdog/deadline.h"

namespace deltafin::io {

// Registers a wait that has gone on for too long. The object lives as long as the wait.
class Stall {
 public:
  // Gives the notice "waiting WHAT; ADVICE", unless another stall is the same.
  Stall(std::string what, std::string_view advice);
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall();

 private:
  std::string what_;
};

// The present stalls, such as "to read /mnt/a/x.dat".
std::vector<std::string> ListStalls();

// Marks a scope as a call that a drive can block. The verb and the path must outlive it.
class BlockingCall {
 public:
  // The call becomes a Stall after `deadlines` times the drive timeout.
  BlockingCall(std::string_view verb, const std::filesystem::path& path, size_t deadlines = 1);
  BlockingCall(const BlockingCall&) = delete;
  BlockingCall& operator=(const BlockingCall&) = delete;
  ~BlockingCall();

 private:
  friend class Watchdog;

  std::string_view verb_;
  const std::filesystem::path& path_;
  size_t deadlines_;
  size_t age_ticks_ = 0;
  std::optional<Stall> stall_;
};

// A thread that times blocking calls. After a request to stop (base/interrupt.h) it ends the
// process if there is a stall, or if the process then idles for a whole deadline. A process has at
// most one.
class Watchdog {
 public:
  explicit Watchdog(const Deadline& deadline = Deadline::OfDrives());
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  struct UnmarkedCall {
    size_t looks = 0;
    std::optional<Stall> stall;
  };

  void Watch();
  void AgeCalls() const;
  void AgeUnmarkedCalls();
  void ExitIfStuck();

  const Deadline deadline_;
  std::map<std::string, UnmarkedCall> unmarked_;
  size_t stalled_ticks_ = 0;  // Both counts start at the request to stop.
  size_t stopping_ticks_ = 0;
  double cpu_s_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_over_ = false;
  std::thread thread_;
};

}  // namespace deltafin::io
