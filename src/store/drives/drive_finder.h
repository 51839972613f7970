#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "store/layout/manifest.h"

namespace deltafin::store {

// Finds an open store's drives again after they were disconnected or moved. Any thread may call it.
class DriveFinder {
 public:
  explicit DriveFinder(Manifest manifest);

  // The drive, with the folder at which its id is found now. Nothing if it is missing or hung.
  std::optional<StoreDrive> Find(size_t drive) const;
  std::optional<std::filesystem::path> FindDataFolder(size_t drive) const;

 private:
  Manifest driveless_;
  std::vector<StoreDrive> drives_;
};

}  // namespace deltafin::store
