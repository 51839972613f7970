#pragma once

#include <list>
#include <vector>

#include "weights/experts/prefetch_policy.h"
#include "weights/experts/routed_experts.h"
#include "weights/experts/tiered_cache.h"

namespace deltafin {

struct ExpertCounts {
  uint64_t uses = 0;   // Each expert counts once for each layer and pass that needs it.
  uint64_t hits = 0;   // Uses that the cache served.
  uint64_t reads = 0;  // Includes wrong prefetches that were read to their end.
  uint64_t bytes_read = 0;
  uint64_t prefetches = 0;  // Those that were started.
  uint64_t prefetches_used = 0;

  ExpertCounts& operator+=(const ExpertCounts& other);
};

enum class Readiness : uint8_t { kOnDrives, kArriving, kInMemory };

// Runs experts from this machine's caches and drives, and prefetches the next layer's likeliest.
//
// An expert that the layer needs moves through three lists. It is `waiting_` until staging slots
// are free, `in_flight_` while it is read and uploaded, and `ready_` until it has run; a hit in the
// nearest tier starts as ready. Then the cache policy may keep its slot.
//
// A prefetch is in `waiting_prefetches_` until no needed expert wants a slot, and then in
// `started_prefetches_`. The next Request moves it to `in_flight_` if it was right, or else cancels
// it and leaves it in `wrong_prefetches_` until its read has stopped. A right prefetch whose read
// fails is read again, so a prefetch never causes an error.
class LocalExperts final : public RoutedExperts {
 public:
  using Sizes = TieredCache::Sizes;
  // Tells a cluster's rank whether an expert is its to run. An empty one takes them all.
  using IsOwn = std::function<bool(size_t expert_number)>;

  LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader, const Sizes& sizes);
  ~LocalExperts() override { Abandon(); }

  void Request(const ExpertRequest& request) override { Request(request, {}); }
  bool WantsPrediction() override;
  void Prefetch(std::span<const uint32_t> predicted) override { Prefetch(predicted, {}); }
  void SetInputs(Rows inputs) override { inputs_ = inputs; }
  // Prefetches may still be in flight when it returns, but not after the last layer.
  void Finish(Rows outputs) override;
  void Abandon() noexcept override;

  // A rank of a cluster takes only its own experts, and runs them itself in place of Finish.
  void Request(const ExpertRequest& request, const IsOwn& is_own);
  void Prefetch(std::span<const uint32_t> predicted, const IsOwn& is_own);
  // Releases the last batch, whose operations must be queued by now, and waits for the next. An
  // empty batch ends the layer.
  std::span<const ExpertJob> NextBatch();

  // Between layers: whether each of a layer's experts is on the drives, arriving or in memory.
  std::vector<Readiness> Survey(size_t layer);

  const Catalog& catalog() const { return catalog_; }
  ExpertCache& cache(size_t tier) { return cache_.tier(tier); }
  Heat& heat() { return cache_.policy().heat(); }
  const ExpertCounts& counts() const { return counts_; }

 private:
  // An expert that this layer needs, or that the next may.
  struct Use {
    TieredCache::Lease lease;
    StoredWeights stored;
    std::vector<uint32_t> choices;
    Loader::Ticket transfer;   // Null once it has been waited for.
    bool is_prefetch = false;  // Its read began as a prefetch.
  };
  using Uses = std::list<Use>;

  void Gather(const IsOwn& is_own);
  void FetchMissing(std::vector<size_t> numbers);
  void StartTransfers();
  bool TryToStart(Use& use);
  std::exception_ptr Await(Use& use);
  void CollectLanded();
  void CollectWrongPrefetches();
  void FillBatch();
  void ReleaseBatch();

  const Catalog& catalog_;
  Backend& backend_;
  Loader& loader_;
  TieredCache cache_;
  PrefetchPolicy prefetch_policy_;
  size_t prefetch_slots_ = SIZE_MAX;  // The most staging slots that prefetches may hold.
  ExpertRequest request_;
  Rows inputs_;
  size_t next_layer_ = 0;
  Uses waiting_, in_flight_, ready_;
  Uses waiting_prefetches_, started_prefetches_, wrong_prefetches_;
  std::vector<ExpertJob> batch_;  // The jobs of the first uses in ready_.
  ExpertCounts counts_;
};

}  // namespace deltafin
