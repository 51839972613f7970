#pragma once

// Which model an import is, and the files of its checkpoint: the hub's where it answers.

#include <memory>

#include "hub/http/client.h"
#include "install/setup/inventory.h"
#include "install/setup/setup_options.h"

namespace deltafin::install {

// The repository is the one named, or the config's, or else the one that has these experts. Without
// the hub, the inventory is rebuilt from the install, and marked as unchecked. Throws if the
// install is not of that repository, or cannot be described without it.
Inventory TakeImportInventory(const std::shared_ptr<hub::HubClient>& client,
                              const SetupOptions& options);

// Gives an unchecked import the hub's files, headers and digests, so that it can be checked.
// Returns false after a notice if the hub cannot be had, or has another model and `is_named` is
// false. The caller holds LockStore and the index lock. A dry run changes the store only in memory.
// It may be stopped at any point, and called again.
bool AttachToHub(store::Store& store, const std::shared_ptr<hub::HubClient>& client,
                 const WorkerOptions& connections, bool is_named, bool is_dry_run);

}  // namespace deltafin::install
