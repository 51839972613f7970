#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hub/http/client.h"
#include "install/setup/inventory.h"
#include "install/setup/setup_options.h"
#include "store/store.h"

namespace deltafin::install {

// Adds the models that setup is asked for to a store in memory, with all their items absent.
class NewModels {
 public:
  // The arguments must outlive it.
  NewModels(store::Store& store, const SetupOptions& options) : store_(store), options_(options) {}

  // Adds the main model, to a new store.
  void AddMain();
  void Add(Inventory inventory);
  // Adds the companions that the options name, and for a full install the model's own DSpark.
  void AddCompanions();
  // Removes the DSpark that was added unasked, when an install turns out not to be full.
  void WithdrawDspark();

  // The main model's config.json, whether the model is new or not.
  std::string ReadConfigJson() const;
  // Writes the new models' plain copies.
  void SaveCopies() const;

  // The client is made on first use, so that only work with the hub depends on its settings.
  const std::shared_ptr<hub::HubClient>& Client();

 private:
  void AddCompanion(const std::string& name, const hub::RepositoryChoice& choice);

  store::Store& store_;
  const SetupOptions& options_;
  std::shared_ptr<hub::HubClient> client_;
  std::vector<Inventory> added_;  // The manifest's last models, without their groups.
  bool has_added_dspark_ = false;
};

}  // namespace deltafin::install
