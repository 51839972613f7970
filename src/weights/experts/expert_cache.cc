#include "weights/experts/expert_cache.h"

#include <utility>

#include "base/error.h"

namespace deltafin {

ExpertCache::ExpertCache(Shared& shared, size_t tier, MemoryPool& pool, size_t slot_bytes,
                         size_t staging_slots)
    : shared_(shared), tier_(tier), pool_(pool), slot_bytes_(slot_bytes) {
  while (staging_.size() < staging_slots) {
    staging_.push_back({pool.Allocate(slot_bytes, "reading experts")});
  }
}

ExpertSlot ExpertCache::TakeStagingSlot() {
  // The slot that has been free longest is the least likely to wait for its fence.
  ExpertSlot slot = std::move(staging_.front());
  staging_.pop_front();
  return slot;
}

bool ExpertCache::MakeRoom() {
  if (vacant_.memory) return true;
  const size_t bytes = pool_.Footprint(slot_bytes_);
  if (!may_grow_ || shared_.allowance_bytes < bytes) return false;
  vacant_.memory = pool_.AllocateIfSpare(slot_bytes_);
  if (!vacant_.memory) return false;
  shared_.allowance_bytes -= bytes;
  return true;
}

void ExpertCache::Keep(size_t expert_number, ExpertSlot slot) {
  DELTAFIN_ASSERT(vacant_.memory && !kept_.contains(expert_number));
  kept_.emplace(expert_number, std::move(slot));
  ReturnStagingSlot(std::exchange(vacant_, {}));
}

void ExpertCache::Forget(size_t expert_number) {
  FreeVacantSlot();
  vacant_ = std::move(SlotOf(expert_number));
  kept_.erase(expert_number);
}

void ExpertCache::Vacate(size_t wanted_bytes) {
  while (pool_.spare_bytes() < wanted_bytes) {
    if (!vacant_.memory) {
      const std::optional<size_t> coldest = shared_.policy.EvictColdest(tier_);
      if (!coldest) return;
      Forget(*coldest);
    }
    FreeVacantSlot();
  }
}

size_t ExpertCache::HeldBytes() const {
  return (kept_.size() + (vacant_.memory ? 1 : 0)) * pool_.Footprint(slot_bytes_);
}

void ExpertCache::FreeVacantSlot() {
  if (!vacant_.memory) return;
  const ExpertSlot freed = std::exchange(vacant_, {});
  shared_.allowance_bytes += pool_.Footprint(slot_bytes_);
}

}  // namespace deltafin
