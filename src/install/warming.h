#pragma once

// Fetching a streamed store's likeliest experts before they are needed.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/threads/worker_pool.h"
#include "store/store.h"

namespace deltafin::install {

struct WarmOptions {
  std::optional<std::filesystem::path> cache_dir;
  std::vector<std::filesystem::path> traces;
};

struct WarmPlan {
  struct Expert {
    size_t number = 0;
    size_t layer = 0;
    size_t in_layer = 0;
    uint64_t uses = 0;
  };

  size_t expert_count = 0;
  size_t expert_bytes = 0;  // One expert's size on the hub.
  uint64_t heat_uses = 0;
  uint64_t trace_uses = 0;
  std::vector<Expert> missing;  // The most used first.
  size_t fitting = 0;           // How many of `missing` the cap and the drives have room for.

  uint64_t uses() const { return heat_uses + trace_uses; }
  size_t CountUsedMissing() const;
  // The fraction of all recorded uses that the store would serve after fetching that many experts.
  double Coverage(size_t fetched) const;
};

// Reads the store, the heat and the traces, and not the network.
WarmPlan PlanWarming(const store::Store& store, const WarmOptions& options);

// Fetches the plan's first experts. Other processes may use the store meanwhile.
void Warm(store::Store store, const WarmPlan& plan, size_t count, const WorkerOptions& workers);

}  // namespace deltafin::install
