#pragma once

// Inventories of models on the hub. They take the listing, the small files and the shards' headers.

#include <memory>
#include <string_view>

#include "base/crew.h"
#include "format/store/store.h"
#include "hub/repository.h"
#include "install/inventory.h"

namespace deltafin {

// Throws like ReadCheckpoint if it is not a model that Deltafin runs.
Inventory TakeHubInventory(const std::shared_ptr<HubClient>& client, const RepositoryChoice& choice,
                           const CrewOptions& crew);

// Any model's safetensors and the small files beside them, kept as they are. An embedding of the
// size of the main model's is marked as borrowed.
Inventory TakeCompanionInventory(const std::shared_ptr<HubClient>& client,
                                 const RepositoryChoice& choice, std::string_view name,
                                 const Store& store, const CrewOptions& crew);

}  // namespace deltafin
