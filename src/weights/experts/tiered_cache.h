#pragma once

#include <array>
#include <deque>

#include "weights/experts/expert_cache.h"
#include "weights/loader.h"

namespace deltafin {

// The caches of all tiers, under one policy.
class TieredCache {
 public:
  struct Sizes {
    std::array<size_t, kMaxTiers> slot_bytes{};
    std::array<size_t, kMaxTiers> staging_slots{};
    size_t cache_limit_bytes = 0;  // Over all tiers.
  };

  // An expert's slots while a layer uses it: the one in which it is cached, if any, and a staging
  // slot in each nearer tier. It must be released.
  struct Lease {
    size_t number = 0;
    std::optional<size_t> resident_tier;  // Empty if it is not cached.
    std::array<ExpertSlot, kMaxTiers> staging;
  };

  TieredCache(const RoutedShape& shape, const std::vector<MemoryPool*>& tiers, const Sizes& sizes);
  TieredCache(const TieredCache&) = delete;
  TieredCache& operator=(const TieredCache&) = delete;

  // Begins a lease, with no staging slots yet. The expert must be pinned or not cached.
  Lease Find(size_t expert_number) const;
  // Takes all that the lease needs, or none.
  bool TakeStagingSlots(Lease& lease);
  void ReturnStagingSlots(Lease& lease);
  ExpertSlot& SlotOf(Lease& lease, size_t tier);
  // Where the loader finds the expert, and puts it.
  Destination DestinationOf(Lease& lease);

  // Ends a lease whose slots all hold the expert, and lets the policy keep one of them.
  void Release(Lease& lease);
  // Ends a lease whose transfer did not finish, leaving the cache as it was.
  void ReleaseUnfilled(Lease& lease);

  CachePolicy& policy() { return shared_.policy; }
  ExpertCache& tier(size_t tier) { return tiers_[tier]; }

 private:
  ExpertCache::Shared shared_;
  std::deque<ExpertCache> tiers_;
};

}  // namespace deltafin
