#pragma once

#include <vector>

#include "weights/experts/bulk_policy.h"
#include "weights/experts/prefetch_policy.h"
#include "weights/experts/prefetcher.h"
#include "weights/experts/routed_experts.h"
#include "weights/sharing/work_sharing.h"

namespace deltafin {

enum class Readiness : uint8_t { kOnDrives, kArriving, kInMemory };

// Runs experts from this machine's caches and drives, and prefetches the next layer's likeliest.
//
// An expert that the layer needs moves through these lists, and then the cache policy may keep one
// of its slots:
// - `waiting_` for a slot in RAM.
// - `reading_` into that slot.
// - `in_ram_`, until it is assigned a slot where it will run. A hit in RAM starts here.
// - `arriving_` in that slot. It comes straight from `waiting_` or `reading_` if it is assigned by
// then, as it
//   always is if it will run in RAM.
// - `ready_` until it has run. A hit in the tier where it will run starts here.
//
// A right prefetch joins `reading_` or `arriving_`. If it fails it is read again, so a prefetch
// never causes an error.
class LocalExperts final : public RoutedExperts {
 public:
  // Tells a cluster's rank whether an expert is its to run. An empty one takes them all.
  using IsOwn = std::function<bool(size_t expert_number)>;

  LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader, WorkSharing& sharing,
               const SlotSizes& sizes);
  ~LocalExperts() override { Abandon(); }

  size_t PrefetchBytes(size_t rows) const override;
  void BeginPass(size_t rows) override;
  void Request(const ExpertRequest& request) override { Request(request, {}); }
  bool WantsPrediction() override;
  void Prefetch(std::span<const uint32_t> predicted) override { Prefetch(predicted, {}); }
  void SetInputs(Rows inputs) override { sharing_.SetExpertInputs(inputs); }
  // Prefetches may still be in flight when it returns, but not after the last layer.
  void Finish(Rows outputs) override;
  void Abandon() noexcept override;

  // A rank of a cluster takes only its own experts, and runs them itself in place of Finish.
  void Request(const ExpertRequest& request, const IsOwn& is_own);
  void Prefetch(std::span<const uint32_t> predicted, const IsOwn& is_own);
  // Releases the last batch, whose operations must be queued by now, and waits for the next. Null
  // ends the layer.
  const JobsByTier* NextBatch();
  void Run(const JobsByTier& batch, Rows outputs) { sharing_.RunExperts(batch, outputs); }

  // Between layers: whether each of a layer's experts is on the drives, arriving or in memory.
  std::vector<Readiness> Survey(size_t layer);

  const Catalog& catalog() const { return catalog_; }
  ExpertCache& cache(size_t tier) { return cache_.tier(tier); }
  Heat& heat() { return cache_.policy().heat(); }
  const ExpertCounts& counts() const { return counts_; }

 private:
  void Gather(const IsOwn& is_own);
  void FetchMissing(std::vector<size_t> numbers);
  void ShareOut();
  void QueueBulk();
  void StartTransfers();
  void CollectLanded(ExpertUses& in_flight);
  void AwaitTransfers(uint64_t ended_count);
  void FillBatch();
  void ReleaseBatch();

  const Catalog& catalog_;
  Backend& backend_;
  Loader& loader_;
  WorkSharing& sharing_;
  TieredCache cache_;
  ExpertCounts counts_;
  ExpertTransfers transfers_;
  Prefetcher prefetcher_;
  PrefetchPolicy prefetch_policy_;
  BulkPolicy bulk_policy_;
  size_t ram_slot_bytes_;
  ExpertRequest request_;
  size_t next_layer_ = 0;
  bool has_waited_ = false;  // For any transfer of this layer.
  ExpertUses waiting_, reading_, in_ram_, arriving_, ready_;
  JobsByTier batch_;
  size_t batch_size_ = 0;  // Its jobs are those of so many first uses in ready_.
};

}  // namespace deltafin
