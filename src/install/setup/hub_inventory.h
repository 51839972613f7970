#pragma once

// Inventories of models on the hub. They take the listing, the small files and the shards' headers.

#include <memory>
#include <string_view>

#include "base/threads/worker_pool.h"
#include "hub/repository.h"
#include "install/setup/inventory.h"
#include "store/store.h"

namespace deltafin::install {

// Throws like ReadCheckpoint if it is not a model that Deltafin runs.
Inventory TakeHubInventory(const std::shared_ptr<hub::HubClient>& client,
                           const hub::RepositoryChoice& choice, const WorkerOptions& workers);

// Any model's safetensors and the small files beside them, kept as they are. An embedding of the
// size of the main model's is marked as borrowed.
Inventory TakeCompanionInventory(const std::shared_ptr<hub::HubClient>& client,
                                 const hub::RepositoryChoice& choice, std::string_view name,
                                 const store::Store& store, const WorkerOptions& workers);

}  // namespace deltafin::install
