#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/crew.h"
#include "format/store/manifest.h"
#include "hub/repository.h"
#include "io/drive_choice.h"

namespace deltafin {

inline constexpr uint64_t kNoCap = UINT64_MAX;

// What is left empty stays as the store has it. A new store with no source is K3's, from the hub.
struct SetupOptions {
  std::filesystem::path store;
  std::optional<std::filesystem::path> from;
  std::vector<DriveChoice> drives;
  std::vector<DriveChoice> added_drives;
  std::optional<double> copies;
  std::optional<ExpertShare> share;
  bool move = false;
  bool take_over = false;
  bool dry_run = false;
  CrewOptions crew;

  std::optional<RepositoryChoice> repository;
  std::optional<std::string> revision;
  std::optional<bool> stream;  // For a new store, the default goes by the free space.
  std::optional<uint64_t> cap_bytes;
  std::map<std::string, RepositoryChoice> companions;  // By the names that the store gives them.

  // For work that waits for the network.
  CrewOptions Connections() const;
  // That of a new store's main model.
  RepositoryChoice ChooseRepository() const;
  // Throws kUsage for an option that a model of that origin, or of none, cannot take.
  void RequireFitFor(const std::optional<HubOrigin>& origin) const;
};

}  // namespace deltafin
