#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "hub/repository.h"
#include "io/disk/drive_choice.h"
#include "open/expert_form.h"
#include "store/layout/manifest.h"

namespace deltafin::install {

inline constexpr uint64_t kNoCap = UINT64_MAX;

// What is left empty stays as the store has it. A new store with no source is K3's, from the hub.
struct SetupOptions {
  std::filesystem::path store;
  // What --from named: the first, and any others. The installer sorts them, and then `from` is a
  // checkpoint, and `imports` are the folders of another engine's install.
  std::optional<std::filesystem::path> from;
  std::vector<std::filesystem::path> imports;
  std::vector<io::DriveChoice> drives;
  std::vector<io::DriveChoice> added_drives;
  std::optional<double> copies;
  std::optional<ExpertShare> share;
  std::optional<ExpertChoice> experts;  // For a new store, the default is kAuto.
  // Resolves kAuto for a store with that config.json, and the manifest's drives and present form.
  // Without it, kAuto leaves the form as it is.
  std::function<bool(const std::string& config_json, const store::Manifest&)> should_code_experts;
  bool move = false;
  bool take_over = false;
  bool dry_run = false;
  WorkerOptions workers;

  std::optional<hub::RepositoryChoice> repository;
  std::optional<std::string> revision;
  std::optional<bool> stream;  // For a new store, the default goes by the free space.
  std::optional<uint64_t> cap_bytes;
  std::map<std::string, hub::RepositoryChoice> companions;  // Keyed by their names in the store.

  // `from` and `imports` together.
  std::vector<std::filesystem::path> ListSources() const;
  // The worker options for tasks that wait for the network.
  WorkerOptions Connections() const;
  // The repository of a new store's main model.
  hub::RepositoryChoice ChooseRepository() const;
  // Throws kUsage for an option that a model of that origin, or of none, cannot take.
  void RequireFitFor(const std::optional<store::HubOrigin>& origin) const;
  void RequireFitForStored(const store::StoredModel& model) const;
};

}  // namespace deltafin::install
