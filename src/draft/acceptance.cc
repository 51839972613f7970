#include "draft/acceptance.h"

#include <algorithm>

namespace deltafin::draft {
namespace {

// The decay gives a memory of about 25 misses, or 500 hits.
constexpr double kKeptAfterMiss = 0.96;
constexpr double kKeptAfterHit = 0.998;
// The prior: the drafter is taken at its word for this many hits, or misses.
constexpr double kBelief = 0.5;
constexpr double kLeastDoubt = 0.005;

double Bounded(double chance) { return std::clamp(chance, kLeastDoubt, 1 - kLeastDoubt); }

}  // namespace

void Acceptance::Record(double stated_chance, bool was_right, bool was_first) {
  if (was_first) luck_of_misses_ = was_right ? 1 : luck_of_misses_ * (1 - Calibrate(stated_chance));
  for (double* sum : {&hits_, &misses_, &stated_hits_})
    *sum *= was_right ? kKeptAfterHit : kKeptAfterMiss;
  (was_right ? hits_ : misses_) += 1;
  stated_hits_ += Bounded(stated_chance);
}

// Scales down whichever the drafter has overstated: its hits or its misses.
double Acceptance::Calibrate(double stated_chance) const {
  const double chance = Bounded(stated_chance);
  if (hits_ < stated_hits_) return chance * (hits_ + kBelief) / (stated_hits_ + kBelief);
  const double stated_misses = hits_ + misses_ - stated_hits_;
  return 1 - (1 - chance) * (misses_ + kBelief) / (stated_misses + kBelief);
}

}  // namespace deltafin::draft
