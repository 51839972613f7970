#pragma once

#include <algorithm>

namespace deltafin::draft {

// Calibrates a drafter's stated chances against how often K3 has lately accepted its drafts.
class Acceptance {
 public:
  // Records one draft token. All earlier tokens of its proposal must have been right.
  void Record(double stated_chance, bool was_right, bool was_first) {
    if (was_first)
      luck_of_misses_ = was_right ? 1 : luck_of_misses_ * (1 - Calibrate(stated_chance));
    for (double* sum : {&hits_, &misses_, &stated_hits_})
      *sum *= was_right ? kKeptAfterHit : kKeptAfterMiss;
    (was_right ? hits_ : misses_) += 1;
    stated_hits_ += Bounded(stated_chance);
  }

  // Scales down whichever the drafter has overstated: its hits or its misses.
  double Calibrate(double stated_chance) const {
    const double chance = Bounded(stated_chance);
    if (hits_ < stated_hits_) return chance * (hits_ + kBelief) / (stated_hits_ + kBelief);
    const double stated_misses = hits_ + misses_ - stated_hits_;
    return 1 - (1 - chance) * (misses_ + kBelief) / (stated_misses + kBelief);
  }

  // False until a proposal's first token has been right, and after more first-token misses in a row
  // than chance explains.
  bool is_trusted() const { return luck_of_misses_ >= kLeastLuck; }

 private:
  static constexpr double kLeastLuck = 0.03;
  // The decay gives a memory of about 25 misses, or 500 hits.
  static constexpr double kKeptAfterMiss = 0.96;
  static constexpr double kKeptAfterHit = 0.998;
  // The prior: the drafter is taken at its word for this many hits, or misses.
  static constexpr double kBelief = 0.5;
  static constexpr double kLeastDoubt = 0.005;

  static double Bounded(double chance) { return std::clamp(chance, kLeastDoubt, 1 - kLeastDoubt); }

  double hits_ = 0;
  double misses_ = 0;
  double stated_hits_ = 0;
  double luck_of_misses_ = 0;
};

}  // namespace deltafin::draft
