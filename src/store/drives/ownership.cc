#include "store/drives/ownership.h"

#include <algorithm>

#include "base/error.h"
#include "io/files/file_stamp.h"
#include "io/files/mounts.h"
#include "io/watchdog/deadline.h"
#include "store/drives/drives.h"
#include "store/store.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

// Reads the manifest in `folder`, or else its spare, if it has the same store id.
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

// Identifies a folder. The inode alone would not: numbers are reused, and recur on other drives.
uint64_t MarkOf(const fs::path& folder) {
  return io::FileStamp::Of(folder).inode ^ static_cast<uint64_t>(io::BirthTime(folder).count());
}

// The path alone proves little, since a copy can be put there.
bool IsHome(const fs::path& folder, const StoreHome& home) {
  return MarkOf(folder) == home.mark ||
         (IsSameFolder(home.folder, folder) && !io::KeepsStamps(folder));
}

// Version 0.1 recorded no home, but it made store.lock before any data folder and never wrote to
// it. So a lock is a copy if it is younger than a data folder, or if its change time is not its
// modification time, as after `cp -a`.
bool IsHomeByLock(const Manifest& manifest, const StoreDrive& drive, const fs::path& folder) {
  const io::FileStamp lock = io::FileStamp::Of(folder / kLockName);
  const auto is_older = [&](const StoreDrive& other) {
    if (io::IsHung(other.folder) || !IsDriveAt(manifest, other, other.folder)) return false;
    const std::chrono::nanoseconds birth = io::BirthTime(DataFolder(manifest, other));
    return birth.count() != 0 && birth < lock.changed;
  };
  return lock.inode != 0 && lock.written == lock.changed &&
         lock.changed <= io::BirthTime(DataFolder(manifest, drive)) &&
         std::ranges::none_of(manifest.drives, is_older);
}

template <typename Test>
std::optional<fs::path> FindSameStoreIn(const Manifest& manifest, const fs::path& parent,
                                        Test is_wanted) {
  for (const fs::path& folder : ListEntries(parent)) {
    if (!io::IsHung(folder) && is_wanted(folder) && !IsSameFolder(folder, manifest.folder) &&
        ReadSameStore(manifest, folder)) {
      return folder;
    }
  }
  return std::nullopt;
}

std::optional<fs::path> FindOriginalByLock(const Manifest& manifest, const StoreDrive& drive) {
  const auto is_home = [&](const fs::path& folder) {
    return IsHomeByLock(manifest, drive, folder);
  };
  if (is_home(manifest.folder)) return std::nullopt;
  return FindSameStoreIn(manifest, manifest.folder.parent_path(), is_home);
}

// Data folders that were all copied to new disks are younger than the lock of every copy of the
// store, and so prove nothing.
bool HasUncopiedDataFolder(const Manifest& manifest, const StoreDrive& drive) {
  const io::FileStamp index = io::FileStamp::Of(IndexPath(manifest.folder, "main.files"));
  const auto is_older_than_index = [&](const StoreDrive& other) {
    return !io::IsHung(other.folder) && IsDriveAt(manifest, other, other.folder) &&
           (index.inode == 0 || io::BirthTime(DataFolder(manifest, other)) <= index.written);
  };
  return is_older_than_index(drive) || std::ranges::any_of(manifest.drives, is_older_than_index);
}

// Whether any file in the folder is hard-linked, as after `cp -l`.
bool HasHardLinks(const fs::path& folder) {
  return std::ranges::any_of(ListEntries(folder), [](const fs::path& file) {
    std::error_code error;
    return fs::hard_link_count(file, error) > 1 && !error;
  });
}

bool HaveFileInCommon(const fs::path& folder, const fs::path& other) {
  return std::ranges::any_of(ListEntries(folder), [&](const fs::path& file) {
    std::error_code error;
    return fs::equivalent(file, other / file.filename(), error);
  });
}

// A copy that keeps times is younger than the files in it.
bool IsYoungerThanItsSpare(const fs::path& data_folder) {
  const io::FileStamp spare = io::FileStamp::Of(data_folder / kSpareManifestName);
  return spare.inode != 0 && spare.written < io::BirthTime(data_folder);
}

bool IsDriveOf(const Manifest& other, const StoreDrive& drive, bool is_inside) {
  return std::ranges::any_of(other.drives, [&](const StoreDrive& theirs) {
    return theirs.id == drive.id &&
           ((!is_inside && theirs.inode == drive.found_inode) ||
            IsSameFolder(DataFolder(other, theirs), DataFolder(other, drive)) ||
            HaveFileInCommon(DataFolder(other, drive), DataFolder(other, theirs)));
  });
}

}  // namespace

bool MayBeCopy(const Manifest& manifest) {
  if (manifest.home) return !IsHome(manifest.folder, *manifest.home);
  return std::ranges::any_of(manifest.drives, [&](const StoreDrive& drive) {
    const auto compare = [manifest, drive] {
      return !IsHomeByLock(manifest, drive, manifest.folder);
    };
    return io::CallWithDeadline(drive.folder, compare).value_or(false);
  });
}

std::optional<fs::path> FindOriginal(const Manifest& manifest, const StoreHome& home) {
  if (IsHome(manifest.folder, home)) return std::nullopt;
  if (!IsSameFolder(home.folder, manifest.folder) && ReadSameStore(manifest, home.folder)) {
    return home.folder;
  }
  const auto is_renamed = [&](const fs::path& folder) { return MarkOf(folder) == home.mark; };
  return FindSameStoreIn(manifest, home.folder.parent_path(), is_renamed);
}

void DetermineOwnership(const Manifest& manifest, StoreDrive& drive) {
  const fs::path data_folder = DataFolder(manifest, drive);
  drive.is_missing = false;
  drive.found_inode = io::FileStamp::Of(data_folder).inode;
  if (drive.is_retiring && drive.ownership == Ownership::kBorrowed) return;
  drive.ownership = Ownership::kOwn;
  const bool is_inside = IsWithin(ResolveFolder(data_folder), manifest.folder);
  if (is_inside && !HasHardLinks(data_folder)) return;

  const std::optional<Manifest> spare = ReadSameStore(manifest, data_folder);
  const std::optional<StoreHome>& home = spare ? spare->home : manifest.home;
  const std::optional<fs::path> original =
      home ? FindOriginal(manifest, *home) : FindOriginalByLock(manifest, drive);
  const std::optional<Manifest> theirs =
      original ? ReadSameStore(manifest, *original) : std::nullopt;
  if (theirs && IsDriveOf(*theirs, drive, is_inside)) {
    drive.ownership = Ownership::kBorrowed;
    drive.original = theirs->folder;
    return;
  }
  // A drive that the original does not use was copied, but perhaps for another copy of the folder.
  const bool is_home = home ? IsHome(manifest.folder, *home)
                            : IsHomeByLock(manifest, drive, manifest.folder) &&
                                  HasUncopiedDataFolder(manifest, drive);
  if (!is_inside && !is_home) drive.ownership = Ownership::kUnproven;
}

bool WasLeftBehind(const Manifest& manifest, const StoreDrive& drive) {
  const bool is_restored = manifest.home && manifest.home->folder == manifest.folder;
  return drive.ownership == Ownership::kUnproven && !is_restored &&
         drive.inode == drive.found_inode && !IsYoungerThanItsSpare(DataFolder(manifest, drive)) &&
         manifest.setup_mark != MarkOf(manifest.folder);
}

void ClaimDrives(Manifest& manifest) {
  if (manifest.FindUnprovenDrive() != nullptr) {
    manifest.setup_mark = MarkOf(manifest.folder);
  } else {
    manifest.home = {manifest.folder, MarkOf(manifest.folder)};
    manifest.setup_mark = 0;
  }
  for (StoreDrive& drive : manifest.drives) {
    if (!drive.keeps_spares()) continue;
    drive.inode = drive.found_inode;
    drive.mount = io::FindMount(drive.folder).point;
  }
}

}  // namespace deltafin::store
