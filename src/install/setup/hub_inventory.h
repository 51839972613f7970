#pragma once

// Inventories of models on the hub. They fetch only the listing, small files and shard headers.

#include <functional>
#include <memory>
#include <string_view>

#include "base/threads/worker_pool.h"
#include "hub/repository.h"
#include "install/setup/inventory.h"
#include "store/store.h"

namespace deltafin::install {

// Throws like ReadCheckpoint if it is not a model that Deltafin runs. `vet_config` may
// refuse the config before the headers are fetched.
Inventory TakeHubInventory(const std::shared_ptr<hub::HubClient>& client,
                           const hub::RepositoryChoice& choice, const WorkerOptions& worker_options,
                           const std::function<void(const std::string& json)>& vet_config = {});

// Lists any model's safetensors and the small files beside them, to be stored unpacked. An
// embedding of the size of the main model's is marked as borrowed.
Inventory TakeCompanionInventory(const std::shared_ptr<hub::HubClient>& client,
                                 const hub::RepositoryChoice& choice, std::string_view name,
                                 const store::Store& store, const WorkerOptions& worker_options);

}  // namespace deltafin::install
