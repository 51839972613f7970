#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "base/threads/worker_pool.h"
#include "hub/http/client.h"
#include "store/live_store.h"

namespace deltafin::install {

// Transfers wait for the network, not for a core.
inline constexpr size_t kDefaultConnections = 8;
// A network that fails in the evening should find the download still waiting in the morning.
inline constexpr double kMaxDownloadOutageS = 12 * 3600;

struct DownloadOptions {
  std::optional<std::set<size_t>> experts;  // The numbers of the experts to fetch. Unset means all.
  WorkerOptions workers;
  // Picks absent items that are not to be fetched now.
  std::function<bool(store::ItemAddress, const store::Item&)> is_left_out;
};

// Fetches a model's absent experts, and every other absent item, as far as they are in the store's
// share. Each file that this completes is read from the store and hashed, and its items become
// verified, or are fetched again. It waits for hours for a network that is down, and may be stopped
// at any point.
void Download(store::LiveStore& store, size_t model, const std::shared_ptr<hub::HubClient>& client,
              const DownloadOptions& options);

}  // namespace deltafin::install
