#pragma once

#include <list>
#include <vector>

#include "weights/experts/prefetch_policy.h"
#include "weights/experts/routed_experts.h"
#include "weights/experts/tiered_cache.h"

namespace deltafin {

struct ExpertCounts {
  uint64_t uses = 0;   // Distinct experts of a layer and a pass.
  uint64_t hits = 0;   // Uses that the cache served.
  uint64_t reads = 0;  // With the wrong guesses that were read to their end.
  uint64_t bytes_read = 0;
  uint64_t guesses = 0;  // Asked of the drives.
  uint64_t prefetches_used = 0;

  ExpertCounts& operator+=(const ExpertCounts& other);
};

enum class Readiness : uint8_t { kOnDrives, kArriving, kInMemory };

// Runs experts from this machine's caches and drives, each as soon as it has landed, and reads the
// likeliest of the next layer's ahead.
class LocalExperts final : public RoutedExperts {
 public:
  using Sizes = TieredCache::Sizes;

  LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader, const Sizes& sizes);
  ~LocalExperts() override { DropAll(); }

  // Guesses may still be in flight when it returns, but not after the last layer.
  void Run(const ExpertCall& call) override;

  // Between calls: how near each of a layer's experts is.
  std::vector<Readiness> Survey(size_t layer);

  const Catalog& catalog() const { return catalog_; }
  ExpertCache& cache(size_t tier) { return cache_.tier(tier); }
  Heat& heat() { return cache_.policy().heat(); }
  const ExpertCounts& counts() const { return counts_; }

 private:
  // An expert that a call needs, or that the next may.
  struct Use {
    TieredCache::Lease lease;
    StoredWeights stored;
    std::vector<uint32_t> choices;
    Loader::Ticket transfer;  // Until it has been waited for.
    bool is_guess = false;    // Its read began as one.
  };
  using Uses = std::list<Use>;

  void RunLayer(const ExpertCall& call);
  void DropAll() noexcept;
  void Gather(const ExpertCall& call);
  void OrderMissing(const ExpertCall& call, std::vector<size_t> numbers);
  void Guess(const ExpertCall& call);
  void StartTransfers();
  bool TryToStart(Use& use);
  std::exception_ptr Await(Use& use);
  void CollectLanded();
  void CollectWrongGuesses();
  void RunReady(const ExpertCall& call);

  const Catalog& catalog_;
  Backend& backend_;
  Loader& loader_;
  TieredCache cache_;
  PrefetchPolicy prefetch_policy_;
  size_t guess_slots_ = SIZE_MAX;  // How many transit slots guesses may hold, wrong ones included.
  size_t next_layer_ = 0;
  Uses waiting_, in_flight_, ready_;
  Uses waiting_guesses_, started_guesses_, wrong_guesses_;
  ExpertCounts counts_;
};

}  // namespace deltafin
