#include "weights/weights.h"

namespace deltafin {

Weights::Weights(const Catalog& catalog, Reader& reader, Backend& backend, const MemoryPlan& plan)
    : backend_(backend),
      tiers_(TiersOf(backend)),
      loader_(reader, backend),
      parameters_(catalog, reader, backend),
      embedding_(catalog, reader, backend),
      spine_(plan.pieces(), backend, loader_, plan.ring_bytes()),
      experts_(catalog, backend, loader_, plan.expert_sizes()) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    tiers_[tier]->set_reclaimer([this, tier](size_t wanted_bytes) {
      experts_.cache(tier).Vacate(wanted_bytes);
      spine_.Vacate(tier, wanted_bytes);
    });
  }
}

Weights::~Weights() {
  for (MemoryPool* pool : tiers_) pool->set_reclaimer(nullptr);
}

// A byte of spine saves a read in every pass, and a byte of expert only in some.
Weights::PassScope::PassScope(Weights& weights, bool with_head) : spine_(weights.spine_) {
  for (size_t tier = 0; tier < weights.tiers_.size(); ++tier) {
    ExpertCache& cache = weights.experts_.cache(tier);
    cache.Vacate(spine_.HomelessBytes(tier));
    spine_.Fill(tier);
    cache.set_may_grow(spine_.HomelessBytes(tier) == 0);
  }
  spine_.BeginPass(with_head);
}

bool Weights::CanMakeRoom(const MemoryNeed& need) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    if (BareBytes(tier, need) > tiers_[tier]->budget_bytes()) return false;
  }
  return true;
}

void Weights::RequireRoom(const MemoryNeed& need, std::string_view purpose) {
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    const size_t bytes = BareBytes(tier, need);
    if (bytes > tiers_[tier]->budget_bytes()) tiers_[tier]->FailTooSmall(bytes, purpose);
  }
}

size_t Weights::BareBytes(size_t tier, const MemoryNeed& need) {
  const MemoryPool& pool = *tiers_[tier];
  return pool.used_bytes() - spine_.HeldBytes(tier) - experts_.cache(tier).HeldBytes() +
         need.In(backend_, pool);
}

}  // namespace deltafin
