#pragma once

#include <cstddef>
#include <vector>

namespace deltafin {

// How much each expert has been used lately: a count that halves every few tokens. Recency alone
// would not do: layers come round in a cycle, so it never hits in less than one token's experts.
class Heat {
 public:
  explicit Heat(size_t experts);

  // `time` counts tokens.
  void RecordUse(size_t expert_number, size_t time);

  // Higher is hotter. It changes only when the expert is used, so an order by it stays valid.
  double Score(size_t expert_number) const { return scores_[expert_number]; }

 private:
  std::vector<double> scores_;  // log2 of the count, as if later uses weighed more.
};

}  // namespace deltafin
