#pragma once

#include <algorithm>
#include <utility>

namespace deltafin {

// The recent speed of some work, from timing it as it is done.
class FadingRate {
 public:
  // The guess counts only until the first sample.
  explicit FadingRate(double guess_bytes_s) : guess_bytes_s_(guess_bytes_s) {}

  void Add(double bytes, double seconds) {
    // About 30 samples count: enough to span a layer, and few enough to follow a change of load.
    constexpr double kKept = 0.97;
    // A far slower sample is more likely a pause of the whole process.
    constexpr double kMostSlowdown = 8;
    if (seconds_ > 0) seconds = std::min(seconds, kMostSlowdown * bytes / bytes_s());
    is_fresh_ = true;
    bytes_ = kKept * bytes_ + bytes;
    seconds_ = kKept * seconds_ + seconds;
  }

  // Rises to the guess if no sample has come since the last call. Whoever once seemed too slow to
  // be given work would otherwise never be timed again.
  void ForgetIfStale() {
    if (!std::exchange(is_fresh_, false) && bytes_s() < guess_bytes_s_) bytes_ = seconds_ = 0;
  }

  double bytes_s() const { return seconds_ > 0 ? bytes_ / seconds_ : guess_bytes_s_; }

 private:
  double guess_bytes_s_;
  double bytes_ = 0;
  double seconds_ = 0;
  bool is_fresh_ = false;
};

}  // namespace deltafin
