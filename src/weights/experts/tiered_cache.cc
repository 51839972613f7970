#include "weights/experts/tiered_cache.h"

#include <utility>

namespace deltafin {

TieredCache::TieredCache(const RoutedShape& shape, const std::vector<MemoryPool*>& tiers,
                         const SlotSizes& sizes)
    : sizes_(sizes), shared_{CachePolicy(shape, tiers.size()), sizes.cache_limit_bytes} {
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    tiers_.emplace_back(shared_, tier, *tiers[tier], sizes);
  }
}

TieredCache::Lease TieredCache::Find(size_t expert_number) {
  Lease lease = {expert_number, shared_.policy.TierOf(expert_number)};
  if (lease.resident_tier) lease.layout = SlotOf(lease, *lease.resident_tier).layout;
  return lease;
}

bool TieredCache::NeedsRead(const Lease& lease) const {
  if (lease.resident_tier && uses_all_gpus_) return false;
  return !lease.is_read && lease.resident_tier != 0 && lease.resident_tier != ram_tier();
}

bool TieredCache::TakeStagingSlot(Lease& lease, size_t tier) {
  if (lease.HasSlotIn(tier)) return true;
  if (!tiers_[tier].HasStagingSlot(IsOutsize(lease))) return false;
  lease.staging[tier] = tiers_[tier].TakeStagingSlot(IsOutsize(lease));
  return true;
}

void TieredCache::ReturnStagingSlots(Lease& lease) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    ExpertSlot& slot = lease.staging[tier];
    if (slot.memory) tiers_[tier].ReturnStagingSlot(std::exchange(slot, {}), IsOutsize(lease));
  }
}

ExpertSlot& TieredCache::SlotOf(Lease& lease, size_t tier) {
  return lease.resident_tier == tier ? tiers_[tier].SlotOf(lease.number) : lease.staging[tier];
}

Destination TieredCache::DestinationOf(Lease& lease) {
  const ExpertSlot& host = SlotOf(lease, ram_tier());
  Destination to = {.host = host.memory.data(),
                    .host_is_filled = !NeedsRead(lease),
                    .free_after = host.free_after};
  for (size_t tier = 0; tier < ram_tier(); ++tier) {
    const ExpertSlot& slot = lease.staging[tier];
    if (!slot.memory) continue;
    to.device = slot.memory.data();
    to.free_after = slot.free_after;
    to.tier = tier;
  }
  return to;
}

std::optional<size_t> TieredCache::WouldKeepIn(const Lease& lease) {
  if (IsOutsize(lease)) return {};
  return policy().WouldPlace(lease.number, [&](size_t asked) { return tiers_[asked].MakeRoom(); });
}

void TieredCache::Release(Lease& lease) {
  if (IsOutsize(lease)) return ReleaseUnfilled(lease);
  const auto [tier, evicted] = policy().Place(
      lease.number, [&](size_t asked) { return tiers_[asked].MakeRoom(); },
      [&](size_t asked) { return lease.HasSlotIn(asked); });
  if (tier && tier != lease.resident_tier) {
    if (evicted) tiers_[*tier].Forget(*evicted);
    lease.staging[*tier].layout = lease.layout;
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
