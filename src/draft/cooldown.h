#pragma once

#include <algorithm>

namespace deltafin::draft {

// Tracks the time that a drafter has saved or wasted. One that has wasted a whole pass rests for
// 100 times what it wasted, loading included.
class Cooldown {
 public:
  bool is_resting() const { return rest_s_ > 0; }

  void Credit(double seconds) { balance_s_ += seconds; }
  void Charge(double seconds) { balance_s_ -= seconds; }
  void NoteLoading(double seconds) { loading_s_ = seconds; }

  // Call after each pass. `plain_s` is a pass's time without drafts. True if a rest begins now.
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
