#include "measure/cache_simulation.h"

#include <algorithm>
#include <utility>

namespace deltafin::measure {

CacheSimulation::CacheSimulation(const RoutedShape& shape, std::vector<size_t> slots)
    : experts_(shape.experts),
      policy_(shape, slots.size()),
      free_slots_(std::move(slots)),
      hits_(free_slots_.size()) {}

void CacheSimulation::Run(size_t layer, std::span<const uint32_t> experts) {
  policy_.BeginLayer(layer, experts);
  uses_ += experts.size();
  // As in the engine, the hits have run by the time that the misses land.
  std::vector<size_t> misses;
  for (const uint32_t expert : experts) {
    const size_t number = layer * experts_ + expert;
    if (const std::optional<size_t> tier = policy_.TierOf(number)) {
      ++hits_[*tier];
      Place(number);
    } else {
      misses.push_back(number);
    }
  }
  for (const size_t number : misses) Place(number);
}

void CacheSimulation::EndWarmUp() {
  std::ranges::fill(hits_, 0);
  uses_ = 0;
}

double CacheSimulation::HitRate() const {
  double rate = 0;
  for (size_t tier = 0; tier < hits_.size(); ++tier) rate += HitRate(tier);
  return rate;
}

double CacheSimulation::HitRate(size_t tier) const {
  return uses_ > 0 ? static_cast<double>(hits_[tier]) / uses_ : 0;
}

void CacheSimulation::Place(size_t expert_number) {
  const std::optional<size_t> home = policy_.TierOf(expert_number);
  const auto [tier, evicted] =
      policy_.Place(expert_number, [&](size_t asked) { return free_slots_[asked] > 0; });
  if (!tier || tier == home) return;
  if (!evicted) --free_slots_[*tier];
  if (home) ++free_slots_[*home];
}

}  // namespace deltafin::measure
