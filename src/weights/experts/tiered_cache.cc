#include "weights/experts/tiered_cache.h"

#include <utility>

namespace deltafin {

TieredCache::TieredCache(const RoutedShape& shape, const std::vector<MemoryPool*>& tiers,
                         const Sizes& sizes)
    : shared_{CachePolicy(shape, tiers.size()), sizes.cache_limit_bytes} {
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    tiers_.emplace_back(shared_, tier, *tiers[tier], sizes.slot_bytes[tier],
                        sizes.staging_slots[tier]);
  }
}

TieredCache::Lease TieredCache::Find(size_t expert_number) const {
  return {expert_number, shared_.policy.TierOf(expert_number)};
}

bool TieredCache::TakeStagingSlots(Lease& lease) {
  const size_t needed = lease.resident_tier.value_or(tiers_.size());
  for (size_t tier = 0; tier < needed; ++tier) {
    if (!tiers_[tier].HasStagingSlot()) return false;
  }
  for (size_t tier = 0; tier < needed; ++tier) lease.staging[tier] = tiers_[tier].TakeStagingSlot();
  return true;
}

void TieredCache::ReturnStagingSlots(Lease& lease) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    ExpertSlot& slot = lease.staging[tier];
    if (slot.memory) tiers_[tier].ReturnStagingSlot(std::exchange(slot, {}));
  }
}

ExpertSlot& TieredCache::SlotOf(Lease& lease, size_t tier) {
  return lease.resident_tier == tier ? tiers_[tier].SlotOf(lease.number) : lease.staging[tier];
}

Destination TieredCache::DestinationOf(Lease& lease) {
  const ExpertSlot& nearest = SlotOf(lease, 0);
  return {.host = SlotOf(lease, tiers_.size() - 1).memory.data(),
          .host_is_filled = lease.resident_tier.has_value(),
          .device = tiers_.size() > 1 ? nearest.memory.data() : nullptr,
          .free_after = nearest.free_after};
}

void TieredCache::Release(Lease& lease) {
  const auto [tier, evicted] =
      policy().Place(lease.number, [&](size_t asked) { return tiers_[asked].MakeRoom(); });
  if (tier && tier != lease.resident_tier) {
    if (evicted) tiers_[*tier].Forget(*evicted);
    tiers_[*tier].Keep(lease.number, std::exchange(lease.staging[*tier], {}));
    if (lease.resident_tier) tiers_[*lease.resident_tier].Forget(lease.number);
  }
  ReturnStagingSlots(lease);
}

void TieredCache::ReleaseUnfilled(Lease& lease) {
  if (lease.resident_tier) policy().Unpin(lease.number);
  ReturnStagingSlots(lease);
}

}  // namespace deltafin
