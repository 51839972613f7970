#pragma once

#include <cstddef>

namespace deltafin::io {

// A drive's recent bytes per second of busy time. Times are seconds on one steady clock.
class RateTracker {
 public:
  void Begin(double now_s);
  void End(size_t bytes, double now_s);

  // Always above zero. The rate falls while reads are in flight and none ends.
  double BytesPerSecond(double now_s) const;
  // Whether the drive has been idle for so long that its rate may have changed.
  bool IsStale(double now_s) const;
  // All the time so far with at least one read in flight.
  double BusySeconds(double now_s) const { return busy_s_ + UncountedSeconds(now_s); }

 private:
  double UncountedSeconds(double now_s) const { return reads_ > 0 ? now_s - counted_to_s_ : 0; }
  void CountTo(double now_s);

  size_t reads_ = 0;
  double counted_to_s_ = 0;
  double busy_s_ = 0;
  double recent_bytes_ = 0;
  double recent_busy_s_ = 0;
};

}  // namespace deltafin::io
