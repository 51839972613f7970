#include "weights/memory_plan.h"

#include <algorithm>

#include "weights/spine/embedding.h"
#include "weights/spine/parameters.h"

namespace deltafin {
namespace {

// About one of K3's layers.
constexpr size_t kMaxRingBytes = kGiB;
// Neither the ring nor the staging slots take more than this fraction of what is spare.
constexpr size_t kSpareDivisor = 8;

}  // namespace

MemoryPlan::MemoryPlan(const Catalog& catalog, Backend& backend, const WeightOptions& options)
    : backend_(backend),
      pieces_(CutSpine(catalog, options.spine_piece_bytes, options.spine)),
      expert_sizes_(SlotSizes::Least(catalog, backend, options.expert_cache_bytes)),
      sharing_(options.sharing) {
  const MemoryNeed fixed = {backend.pool().Footprint(Parameters::Bytes(catalog.config)),
                            backend.ram().Footprint(Embedding::HostBytes(catalog.config))};
  const std::vector<MemoryPool*> tiers = backend.tiers();
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    const MemoryPool& pool = *tiers[tier];
    const bool is_host = &pool == &backend.ram();
    for (SpinePiece& piece : pieces_) {
      // A piece needs room in RAM to be aligned after it has landed.
      if (is_host) piece.stored.layout.bytes = LayoutIn(backend, pool, piece.stored.layout).bytes;
      spine_bytes_[tier] += LayoutIn(backend, pool, piece.kept).bytes;
      ring_bytes_[tier] = std::max(ring_bytes_[tier], StagingBytesIn(backend, pool, piece));
    }
    minimum_bytes_[tier] =
        fixed.In(backend, pool) + WorkSharing::BytesIn(catalog.config, backend, pool) +
        pool.Footprint(ring_bytes_[tier]) + expert_sizes_.StagingBytes(tier, pool);
  }
}

size_t MemoryPlan::MinimumIn(const MemoryPool& tier) const {
  const std::vector<MemoryPool*> tiers = backend_.tiers();
  return minimum_bytes_[std::ranges::find(tiers, &tier) - tiers.begin()];
}

void MemoryPlan::Widen(const MemoryNeed& other_needs) {
  const std::vector<MemoryPool*> tiers = backend_.tiers();
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    const MemoryPool& pool = *tiers[tier];
    const size_t needed = minimum_bytes_[tier] + other_needs.In(backend_, pool);
    const size_t share =
        (pool.spare_bytes() - std::min(pool.spare_bytes(), needed)) / kSpareDivisor;

    const size_t least = ring_bytes_[tier];
    const size_t wider = std::min({least + share, kMaxRingBytes, spine_bytes_[tier] / 4});
    if (wider > least && pool.Footprint(wider) <= pool.Footprint(least) + 2 * share) {
      ring_bytes_[tier] = wider;
    }
    expert_sizes_.Widen(tier, pool, share);
  }
}

}  // namespace deltafin
