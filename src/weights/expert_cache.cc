#include "weights/expert_cache.h"

namespace deltafin {

ExpertCache::ExpertCache(MemoryPool& pool, size_t slot_bytes, size_t transit_slots,
                         size_t& allowance_bytes)
    : pool_(pool), slot_bytes_(slot_bytes), allowance_bytes_(allowance_bytes) {
  while (transit_.size() < transit_slots) {
    transit_.push_back({pool.Allocate(slot_bytes, "reading experts")});
  }
}

ExpertSlot* ExpertCache::Pin(size_t expert_number) {
  const auto entry = kept_.find(expert_number);
  if (entry == kept_.end()) return nullptr;
  unpinned_by_heat_.erase({entry->second.heat, expert_number});
  return &entry->second.slot;
}

void ExpertCache::Unpin(size_t expert_number, double heat) {
  kept_.at(expert_number).heat = heat;
  unpinned_by_heat_.emplace(heat, expert_number);
}

void ExpertCache::Drop(size_t expert_number) {
  kept_.erase(expert_number);
  allowance_bytes_ += pool_.Footprint(slot_bytes_);
}

ExpertSlot ExpertCache::TakeTransitSlot() {
  // The one that has rested longest is the least likely to wait for its fence.
  ExpertSlot slot = std::move(transit_.front());
  transit_.erase(transit_.begin());
  return slot;
}

bool ExpertCache::Offer(size_t expert_number, double heat, ExpertSlot slot) {
  kept_.emplace(expert_number, Entry{std::move(slot)});
  Unpin(expert_number, heat);
  if (TryToGrow()) return true;
  const size_t coldest = PopColdest();
  ReturnTransitSlot(std::move(kept_.extract(coldest).mapped().slot));
  return coldest != expert_number;
}

void ExpertCache::Vacate(size_t wanted_bytes) {
  while (pool_.spare_bytes() < wanted_bytes && !unpinned_by_heat_.empty()) Drop(PopColdest());
}

bool ExpertCache::TryToGrow() {
  const size_t bytes = pool_.Footprint(slot_bytes_);
  if (!may_grow_ || allowance_bytes_ < bytes) return false;
  Buffer memory = pool_.AllocateIfSpare(slot_bytes_);
  if (!memory) return false;
  allowance_bytes_ -= bytes;
  ReturnTransitSlot({std::move(memory)});
  return true;
}

size_t ExpertCache::PopColdest() {
  return unpinned_by_heat_.extract(unpinned_by_heat_.begin()).value().second;
}

}  // namespace deltafin
