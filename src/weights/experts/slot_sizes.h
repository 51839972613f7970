#pragma once

#include <cstddef>

#include "weights/tiers.h"

namespace deltafin {

// Twice the experts that one token of K3 uses in a layer.
inline constexpr size_t kMaxStagingSlots = 32;

// The slots for experts in each tier.
//
// Coded experts differ in size, and a cache's slots fit all but a few. The *outsize* ones pass
// through larger staging slots of their own, and are never cached.
struct SlotSizes {
  TierBytes slot_bytes{};
  TierBytes staging_slots{};
  size_t cache_limit_bytes = 0;  // Over all tiers.
  // Both are 0 unless the usual expert is coded.
  size_t largest_cached_bytes = 0;
  TierBytes outsize_slot_bytes{};

  // One staging slot in each tier.
  static SlotSizes Least(const Catalog& catalog, const Backend& backend, size_t cache_limit_bytes);

  bool IsOutsize(const WeightLayout& layout) const;
  size_t OutsizeSlots(size_t tier) const;
  // What a tier's staging slots of both sizes take from its pool.
  size_t StagingBytes(size_t tier, const MemoryPool& pool) const;
  // Adds staging slots, up to kMaxStagingSlots, that take at most `room_bytes` more.
  void Widen(size_t tier, const MemoryPool& pool, size_t room_bytes);
};

}  // namespace deltafin
