#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/store/store.h"
#include "hub/client.h"
#include "install/inventory.h"
#include "install/setup_options.h"

namespace deltafin {

// Adds the models that setup is asked for to a store in memory, with all their items absent.
class NewModels {
 public:
  // The arguments must outlive it.
  NewModels(Store& store, const SetupOptions& options) : store_(store), options_(options) {}

  // For a new store.
  void AddMain();
  // Those that were named, and DSpark for a full install of K3.
  void AddCompanions();
  // For an install that turns out not to be full.
  void WithdrawDspark();

  // The main model's, whether it is new or not.
  std::string ReadConfigJson() const;
  // Writes the new models' plain copies.
  void SaveCopies() const;

  // Made when it is first needed, so that only work with the hub depends on its settings.
  const std::shared_ptr<HubClient>& Client();

 private:
  void Add(Inventory inventory);
  void AddCompanion(const std::string& name, const RepositoryChoice& choice);

  Store& store_;
  const SetupOptions& options_;
  std::shared_ptr<HubClient> client_;
  std::vector<Inventory> added_;  // The manifest's last, without their groups.
  bool has_added_dspark_ = false;
};

}  // namespace deltafin
