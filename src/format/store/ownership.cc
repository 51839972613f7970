#include "format/store/ownership.h"

#include <algorithm>

#include "base/error.h"
#include "format/store/drives.h"
#include "io/deadline.h"
#include "io/file_stamp.h"
#include "io/mounts.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// From the manifest in that folder, or from its spare.
std::optional<Manifest> ReadSameStore(const Manifest& manifest, const fs::path& folder) {
  for (const std::string_view name : {kManifestName, kSpareManifestName}) {
    try {
      Manifest other = ReadManifest(folder / name, folder);
      if (other.id == manifest.id) return other;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

bool IsSameFolder(const fs::path& one, const fs::path& other) {
  std::error_code error;
  return one == other || fs::equivalent(one, other, error);
}

// Version 0.1 recorded no home. It made its lock before it wrote to any drive, and a copy of the
// lock is younger than that.
bool IsLockYoungerThan(const Manifest& manifest, const StoreDrive& drive) {
  const FileStamp lock = FileStamp::Of(manifest.folder / kLockName);
  const FileStamp spare = FileStamp::Of(DataFolder(manifest, drive) / kSpareManifestName);
  return lock.inode == 0 || lock.changed > spare.changed;
}

bool IsDriveOf(const Manifest& other, const StoreDrive& drive) {
  return std::ranges::any_of(other.drives, [&](const StoreDrive& theirs) {
    return theirs.id == drive.id &&
           (IsSameFolder(theirs.folder, drive.folder) || theirs.inode == drive.found_inode);
  });
}

}  // namespace

bool MayBeCopy(const Manifest& manifest) {
  if (manifest.home) {
    return !IsSameFolder(manifest.home->folder, manifest.folder) &&
           manifest.home->inode != FileStamp::Of(manifest.folder).inode;
  }
  return std::ranges::any_of(manifest.drives, [&](const StoreDrive& drive) {
    const auto compare = [manifest, drive] { return IsLockYoungerThan(manifest, drive); };
    return CallWithDeadline(drive.folder, compare).value_or(false);
  });
}

std::optional<fs::path> FindOriginal(const Manifest& manifest, const StoreHome& home) {
  if (IsSameFolder(home.folder, manifest.folder)) return std::nullopt;
  if (ReadSameStore(manifest, home.folder)) return home.folder;
  for (const fs::path& renamed : ListFoldersIn(home.folder.parent_path())) {
    if (FileStamp::Of(renamed).inode == home.inode && !IsSameFolder(renamed, manifest.folder) &&
        ReadSameStore(manifest, renamed)) {
      return renamed;
    }
  }
  return std::nullopt;
}

void JudgeDrive(const Manifest& manifest, StoreDrive& drive) {
  const fs::path data_folder = DataFolder(manifest, drive);
  drive.is_missing = false;
  drive.found_inode = FileStamp::Of(data_folder).inode;
  if (drive.is_retiring && drive.standing == Standing::kBorrowed) return;
  drive.standing = Standing::kOwn;
  if (IsWithin(drive.folder, manifest.folder)) return;

  const std::optional<Manifest> spare = ReadSameStore(manifest, data_folder);
  const std::optional<StoreHome>& home = spare && spare->home ? spare->home : manifest.home;
  if (!home) {
    if (IsLockYoungerThan(manifest, drive)) drive.standing = Standing::kUnproven;
  } else if (const std::optional<fs::path> original = FindOriginal(manifest, *home)) {
    // A drive that the original does not use was copied along with this folder.
    const std::optional<Manifest> theirs = ReadSameStore(manifest, *original);
    if (theirs && !IsDriveOf(*theirs, drive)) return;
    drive.standing = Standing::kBorrowed;
    drive.original = *original;
  } else if (!IsSameFolder(home->folder, manifest.folder) &&
             home->inode != FileStamp::Of(manifest.folder).inode) {
    drive.standing = Standing::kUnproven;
  }
}

void ClaimDrives(Manifest& manifest) {
  manifest.home = {manifest.folder, FileStamp::Of(manifest.folder).inode};
  for (StoreDrive& drive : manifest.drives) {
    if (!drive.keeps_spares()) continue;
    drive.standing = Standing::kOwn;
    drive.inode = drive.found_inode;
    drive.mount = FindMount(drive.folder).point;
  }
}

}  // namespace deltafin
