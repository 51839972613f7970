#pragma once

#include <array>
#include <deque>
#include <list>
#include <vector>

#include "weights/expert_cache.h"
#include "weights/heat.h"
#include "weights/routed_experts.h"
#include "weights/tiers.h"

namespace deltafin {

struct ExpertCounts {
  uint64_t uses = 0;  // Distinct experts of a layer and a pass.
  uint64_t reads = 0;
  uint64_t bytes_read = 0;
};

// Runs experts from this machine's caches and drives, each as soon as it has landed.
class LocalExperts final : public RoutedExperts {
 public:
  struct Sizes {
    std::array<size_t, kMaxTiers> slot_bytes{};
    std::array<size_t, kMaxTiers> transit_slots{};
    size_t cache_limit_bytes = 0;  // Over all tiers.
  };

  LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader, const Sizes& sizes);

  void Run(const ExpertCall& call) override;

  ExpertCache& cache(size_t tier) { return caches_[tier]; }
  const ExpertCounts& counts() const { return counts_; }

 private:
  // An expert's slot in one tier.
  struct Place {
    ExpertSlot* kept = nullptr;
    ExpertSlot transit;

    ExpertSlot& slot() { return kept != nullptr ? *kept : transit; }
  };
  // An expert that the call needs.
  struct Use {
    size_t number = 0;
    std::vector<uint32_t> choices;
    StoredWeights stored;
    std::array<Place, kMaxTiers> places;
    Loader::Ticket transfer;
  };
  using Uses = std::list<Use>;

  void Gather(const ExpertCall& call);
  void StartTransfers();
  bool TryToStart(Use& use);
  void CollectLanded();
  void RunReady(const ExpertCall& call);
  void Release(Use& use, bool is_filled);
  void Abandon() noexcept;

  const Catalog& catalog_;
  Backend& backend_;
  Loader& loader_;
  size_t allowance_bytes_;
  std::deque<ExpertCache> caches_;  // For each tier.
  Heat heat_;
  std::vector<size_t> tokens_seen_;  // For each layer.
  Uses waiting_, in_flight_, ready_;
  ExpertCounts counts_;
};

}  // namespace deltafin
