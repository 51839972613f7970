#pragma once

// A drive carries its id in the name of its data folder, so it is known wherever it is mounted.

#include <filesystem>
#include <optional>
#include <vector>

#include "store/layout/manifest.h"

namespace deltafin::store {

std::filesystem::path DataFolder(const Manifest& manifest, const StoreDrive& drive);

bool IsDriveAt(const Manifest& manifest, const StoreDrive& drive,
               const std::filesystem::path& folder);

// Sets each drive's present folder and its ownership, or marks it as missing. It looks in the
// folders of all the store's drives, and then on the volumes beside those and on all that are
// mounted. A copy of a store first looks for drives that were copied with it.
void FindDrives(Manifest& manifest);
size_t CountMissingDrives(const Manifest& manifest);

// Lists a folder's entries, files too. Only the first thousand, in case there are millions.
std::vector<std::filesystem::path> ListEntries(const std::filesystem::path& parent);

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
