#pragma once

namespace deltafin::draft {

// Calibrates a drafter's stated chances against how often K3 has lately accepted its drafts.
class Acceptance {
 public:
  // Records one draft token. All earlier tokens of its proposal must have been right.
  void Record(double stated_chance, bool was_right, bool was_first);
  double Calibrate(double stated_chance) const;

  // False until a proposal's first token has been right, and after more first-token misses in a row
  // than chance explains.
  bool is_trusted() const { return luck_of_misses_ >= kLeastLuck; }

 private:
  static constexpr double kLeastLuck = 0.03;

  double hits_ = 0;
  double misses_ = 0;
  double stated_hits_ = 0;
  double luck_of_misses_ = 0;
};

}  // namespace deltafin::draft
