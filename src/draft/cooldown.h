#pragma once

#include <algorithm>

namespace deltafin::draft {

// Whether a drafter has been worth its time. One that has wasted a pass rests for so long that the
// trial, with its loading, comes to a hundredth of the whole.
class Cooldown {
 public:
  bool is_resting() const { return rest_s_ > 0; }

  void Credit(double seconds) { balance_s_ += seconds; }
  void Charge(double seconds) { balance_s_ -= seconds; }
  void NoteLoading(double seconds) { loading_s_ = seconds; }

  // After a pass of that length, of which a plain one takes `plain_s`. True if the rest begins now.
  bool Settle(double seconds, double plain_s) {
    constexpr double kRestForEachSecondWasted = 100;
    constexpr double kMostPassesSaved = 8;
    if (is_resting()) {
      rest_s_ -= seconds;
      return false;
    }
    balance_s_ = std::min(balance_s_, kMostPassesSaved * plain_s);
    if (balance_s_ > -plain_s) return false;
    rest_s_ = kRestForEachSecondWasted * (loading_s_ - balance_s_);
    balance_s_ = loading_s_ = 0;
    return true;
  }

 private:
  double balance_s_ = 0;
  double loading_s_ = 0;
  double rest_s_ = 0;
};

}  // namespace deltafin::draft
