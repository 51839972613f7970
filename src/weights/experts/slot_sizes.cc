#include "weights/experts/slot_sizes.h"

#include <vector>

#include "base/sizes.h"

namespace deltafin {

SlotSizes SlotSizes::Least(const Catalog& catalog, const Backend& backend,
                           size_t cache_limit_bytes) {
  SlotSizes sizes = {.cache_limit_bytes = cache_limit_bytes};
  if (catalog.expert_count() == 0) return sizes;
  const WeightLayout usual = catalog.UsualExpert().layout;
  if (usual.coded_bytes > 0) sizes.largest_cached_bytes = usual.bytes;
  const std::vector<MemoryPool*> tiers = backend.tiers();
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    sizes.slot_bytes[tier] = ExpertSlotBytes(backend, *tiers[tier], catalog);
    sizes.staging_slots[tier] = 1;
    if (usual.coded_bytes > 0)
      sizes.outsize_slot_bytes[tier] = LargestExpertSlotBytes(backend, *tiers[tier], catalog);
  }
  return sizes;
}

bool SlotSizes::IsOutsize(const WeightLayout& layout) const {
  return largest_cached_bytes > 0 &&
         (layout.coded_bytes == 0 || layout.bytes > largest_cached_bytes);
}

// Four reads of whole experts keep the drives busy, even in a layer whose experts are all outsize.
size_t SlotSizes::OutsizeSlots(size_t tier) const {
  return largest_cached_bytes > 0 ? DivideUp(4 * staging_slots[tier], kMaxStagingSlots) : 0;
}

size_t SlotSizes::StagingBytes(size_t tier, const MemoryPool& pool) const {
  return staging_slots[tier] * pool.Footprint(slot_bytes[tier]) +
         OutsizeSlots(tier) * pool.Footprint(outsize_slot_bytes[tier]);
}

void SlotSizes::Widen(size_t tier, const MemoryPool& pool, size_t room_bytes) {
  size_t& slots = staging_slots[tier];
  if (slots == 0) return;
  const size_t before_bytes = StagingBytes(tier, pool);
  slots = kMaxStagingSlots;
  while (StagingBytes(tier, pool) - before_bytes > room_bytes) --slots;
}

}  // namespace deltafin
