#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "base/memory_pool.h"
#include "compute/backend.h"

namespace deltafin {

// Room for one expert.
struct ExpertSlot {
  Buffer memory;
  std::shared_ptr<Fence> free_after;
};

// The experts that one tier keeps, and a fixed number of slots for those in transit. It grows into
// the pool's spare memory. When it cannot, the coldest expert goes, which may be the newcomer.
class ExpertCache {
 public:
  // `allowance_bytes` is what the caches of all tiers may still take, and outlives them.
  ExpertCache(MemoryPool& pool, size_t slot_bytes, size_t transit_slots, size_t& allowance_bytes);

  // Null if the expert is not kept. Otherwise it stays until Unpin.
  ExpertSlot* Pin(size_t expert_number);
  void Unpin(size_t expert_number, double heat);
  // Gives up a pinned expert.
  void Drop(size_t expert_number);

  bool HasTransitSlot() const { return !transit_.empty(); }
  ExpertSlot TakeTransitSlot();
  void ReturnTransitSlot(ExpertSlot slot) { transit_.push_back(std::move(slot)); }
  // Offers a transit slot that now holds an expert. Returns whether it is kept.
  bool Offer(size_t expert_number, double heat, ExpertSlot slot);

  void set_may_grow(bool may_grow) { may_grow_ = may_grow; }
  // Frees the coldest experts until the pool has `wanted_bytes` spare.
  void Vacate(size_t wanted_bytes);
  size_t HeldBytes() const { return kept_.size() * pool_.Footprint(slot_bytes_); }

 private:
  struct Entry {
    ExpertSlot slot;
    double heat = 0;
  };

  bool TryToGrow();
  size_t PopColdest();

  MemoryPool& pool_;
  size_t slot_bytes_;
  size_t& allowance_bytes_;
  bool may_grow_ = true;
  std::vector<ExpertSlot> transit_;
  std::map<size_t, Entry> kept_;
  std::set<std::pair<double, size_t>> unpinned_by_heat_;
};

}  // namespace deltafin
