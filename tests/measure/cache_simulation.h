#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "weights/experts/cache_policy.h"

namespace deltafin::measure {

// The engine's cache policy, with counts of slots in place of memory.
class CacheSimulation {
 public:
  // `slots` is for each tier, nearest first.
  CacheSimulation(const RoutedShape& shape, std::vector<size_t> slots);

  // One token's experts in one routed layer, best first.
  void Run(size_t layer, std::span<const uint32_t> experts);

  // Leaves what has run so far out of the rates.
  void EndWarmUp();
  double HitRate() const;
  double HitRate(size_t tier) const;

  Heat& heat() { return policy_.heat(); }

 private:
  void Place(size_t expert_number);

  size_t experts_;
  CachePolicy policy_;
  std::vector<size_t> free_slots_;
  std::vector<uint64_t> hits_;
  uint64_t uses_ = 0;
};

}  // namespace deltafin::measure
