#pragma once

// The checks before every write to a drive and every deletion. Both go by paths, and at the last
// moment: an open file would not show that its drive has been unmounted.

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "store/store.h"

namespace deltafin::store {

// Throws unless the drive is this store's, and is still where it was found. Nothing else makes a
// data folder, so a write that comes too late finds no folder under the empty mount point.
void RequireWritable(const Manifest& manifest, const StoreDrive& drive);
// The message for a drive whose ownership is kUnproven, with the remedy.
std::string DescribeUnprovenDrive(const Manifest& manifest, const StoreDrive& drive);
// The nearest folder that existed when a drive was chosen. MakeDataFolder, for a drive that is new
// or is to be refilled, throws unless it is still the same folder on the same mount.
struct FolderAnchor {
  explicit FolderAnchor(const std::filesystem::path& folder);

  std::filesystem::path path;
  uint64_t inode;
  std::filesystem::path mount;
};
void MakeDataFolder(const Manifest& manifest, StoreDrive& drive, const FolderAnchor& anchor);
// Makes a folder within the store's, which must still be there.
void MakeFolderInStore(const std::filesystem::path& store, const std::filesystem::path& folder);
// Excludes the data folder on each drive that the store writes to. The drives' folders and the
// store's may hold the user's own files, so they stay in backups.
void ExcludeDataFromBackups(const Manifest& manifest);

// The first of the group's data files that is absent, or too short for its stripes.
std::optional<std::filesystem::path> FindLostFile(const Group& group);
// Throws unless all of the group's data files are complete, and on drives that may be written to.
void RequireInPlace(const Store& store, const Group& group);

// Deletes files whose bytes the groups in `holders` hold. Throws first unless those groups are all
// in place, on drives that are surely this store's. Throws kIo if a file cannot be deleted.
void DeleteCopied(const Store& store, std::span<const Group* const> holders,
                  std::span<const std::filesystem::path> files);

}  // namespace deltafin::store
