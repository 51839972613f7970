#pragma once

#include <array>
#include <deque>

#include "weights/experts/expert_cache.h"
#include "weights/loader.h"

namespace deltafin {

// The caches of all tiers, under one policy.
class TieredCache {
 public:
  // An expert's slots while a layer uses it: the one in which it is cached, if any, and a staging
  // slot in each tier that it is brought to. It must be released.
  struct Lease {
    size_t number = 0;
    std::optional<size_t> resident_tier;  // Empty if it is not cached.
    std::array<ExpertSlot, kMaxTiers> staging;
    bool is_read = false;  // Its staging slot in RAM has been filled.
    WeightLayout layout;   // As the expert lands, or has landed.

    bool HasSlotIn(size_t tier) const { return resident_tier == tier || staging[tier].memory; }
  };

  TieredCache(const RoutedShape& shape, const std::vector<MemoryPool*>& tiers,
              const SlotSizes& sizes);
  TieredCache(const TieredCache&) = delete;
  TieredCache& operator=(const TieredCache&) = delete;

  // Begins a lease, with no staging slots yet. The expert must be pinned or not cached. If it needs
  // a read, set the lease's layout before it takes a slot.
  Lease Find(size_t expert_number);
  bool IsOutsize(const Lease& lease) const { return sizes_.IsOutsize(lease.layout); }
  // Whether further GPUs run the experts that they hold. If not, those are read again.
  void set_uses_all_gpus(bool uses_all) { uses_all_gpus_ = uses_all; }
  // Whether the expert is neither in RAM nor where it can run. Nothing is copied from a GPU.
  bool NeedsRead(const Lease& lease) const;
  // Returns whether the lease now has a slot in the tier.
  bool TakeStagingSlot(Lease& lease, size_t tier);
  void ReturnStagingSlots(Lease& lease);
  ExpertSlot& SlotOf(Lease& lease, size_t tier);
  // Where the loader finds or puts the expert in RAM, and its staging slot on a GPU, if it has one.
  Destination DestinationOf(Lease& lease);

  // The tier in which Release would now keep the expert, if it had slots in them all.
  std::optional<size_t> WouldKeepIn(const Lease& lease);
  // Ends a lease whose slots all hold the expert, and lets the policy keep one of them.
  void Release(Lease& lease);
  // Ends a lease whose transfer did not finish, leaving the cache as it was.
  void ReleaseUnfilled(Lease& lease);

  size_t ram_tier() const { return tiers_.size() - 1; }
  CachePolicy& policy() { return shared_.policy; }
  ExpertCache& tier(size_t tier) { return tiers_[tier]; }

 private:
  SlotSizes sizes_;
  ExpertCache::Shared shared_;
  std::deque<ExpertCache> tiers_;
  bool uses_all_gpus_ = false;
};

}  // namespace deltafin
