#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>

#include "base/crew.h"
#include "format/store/live_store.h"
#include "hub/client.h"

namespace deltafin {

// Transfers wait for the network, not for a core.
inline constexpr size_t kDefaultConnections = 8;

struct DownloadOptions {
  std::optional<std::set<size_t>> experts;  // By their numbers. The default is all.
  CrewOptions crew;
};

// Fetches those of a model's experts that are absent, and every absent item that is no expert, as
// far as they are in the store's share. Each file that this completes is read from the store and
// hashed, and its items become verified, or are fetched again. It waits for hours for a line that
// is down, and may be stopped at any point.
void Download(LiveStore& store, size_t model, const std::shared_ptr<HubClient>& client,
              const DownloadOptions& options);

}  // namespace deltafin
