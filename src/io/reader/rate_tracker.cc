#include "io/reader/rate_tracker.h"

#include <cmath>

namespace deltafin::io {
namespace {

constexpr double kHalfLifeSeconds = 0.5;
constexpr double kStaleSeconds = 4 * kHalfLifeSeconds;

// A modest SSD is assumed, on so little evidence that the first reads outweigh it.
constexpr double kAssumedBytesPerSecond = 2e9;
constexpr double kAssumedSeconds = 1e-5;

}  // namespace

void RateTracker::Begin(double now_s) {
  CountTo(now_s);
  ++reads_;
}

void RateTracker::End(size_t bytes, double now_s) {
  CountTo(now_s);
  --reads_;
  recent_bytes_ += bytes;
}

double RateTracker::BytesPerSecond(double now_s) const {
  return (recent_bytes_ + kAssumedBytesPerSecond * kAssumedSeconds) /
         (recent_busy_s_ + UncountedSeconds(now_s) + kAssumedSeconds);
}

bool RateTracker::IsStale(double now_s) const {
  return reads_ == 0 && now_s - counted_to_s_ > kStaleSeconds;
}

void RateTracker::CountTo(double now_s) {
  const double kept = std::exp2((counted_to_s_ - now_s) / kHalfLifeSeconds);
  const double busy_s = UncountedSeconds(now_s);
  busy_s_ += busy_s;
  recent_busy_s_ = recent_busy_s_ * kept + busy_s;
  recent_bytes_ *= kept;
  counted_to_s_ = now_s;
}

}  // namespace deltafin::io
