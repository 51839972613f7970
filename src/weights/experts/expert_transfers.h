#pragma once

#include <list>
#include <vector>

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

// An expert that this layer needs, or that the next may.
struct ExpertUse {
  TieredCache::Lease lease;
  StoredWeights stored;  // Without reads, if it is cached.
  std::vector<uint32_t> choices;
  Loader::Ticket transfer;   // Null once it has been waited for.
  bool is_prefetch = false;  // Its transfer began as a prefetch.
  size_t tier = 0;           // Where it will run.
};
using ExpertUses = std::list<ExpertUse>;

// Moves an expert in two stages: it is read into a slot in RAM, and then uploaded to a slot where
// it will run. Each stage takes its own slot, so no read has to wait for VRAM.
class ExpertTransfers {
 public:
  ExpertTransfers(Loader& loader, TieredCache& cache, ExpertCounts& counts)
      : loader_(loader), cache_(cache), counts_(counts) {}

  // Takes the expert's slot where it will run. False if it must wait for one.
  bool TryToAssign(ExpertUse& use);
  bool IsAssigned(const ExpertUse& use) const;

  // Starts the stages that the expert has slots for. If it was assigned before its read, the loader
  // uploads it as the read lands, whatever the pass's thread is doing then.
  void Start(ExpertUse& use, io::Urgency urgency);
  // The same, for an expert that has been assigned since its read began.
  void AddUpload(ExpertUse& use);
  // Blocks until the transfer has ended, and returns its error, or null.
  std::exception_ptr Await(ExpertUse& use);
  // Cancels and awaits all transfers, and ends the leases.
  void Drop(ExpertUses uses) noexcept;

 private:
  Loader& loader_;
  TieredCache& cache_;
  ExpertCounts& counts_;
};

}  // namespace deltafin
