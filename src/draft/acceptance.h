#pragma once

namespace deltafin::draft {

// How a drafter's own chances have compared with what K3 then wrote, lately.
class Acceptance {
 public:
  // Of a guess, all before which were right.
  void Record(double stated_chance, bool was_right, bool was_first);
  double Calibrate(double stated_chance) const;

  // False until a first guess has been right, and after more wrong ones in a row than luck
  // explains.
  bool is_trusted() const { return luck_of_misses_ >= kLeastLuck; }

 private:
  static constexpr double kLeastLuck = 0.03;

  double hits_ = 0;
  double misses_ = 0;
  double stated_hits_ = 0;
  double luck_of_misses_ = 0;
};

}  // namespace deltafin::draft
