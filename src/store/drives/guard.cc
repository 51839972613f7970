#include "store/drives/guard.h"

#include <algorithm>

#include "base/fail.h"
#include "io/files/backup_exclusion.h"
#include "io/files/file.h"
#include "io/files/file_stamp.h"
#include "io/files/mounts.h"
#include "io/watchdog/deadline.h"
#include "store/drives/drives.h"

namespace deltafin::store {

namespace fs = std::filesystem;

void RequireWritable(const Manifest& manifest, const StoreDrive& drive) {
  const std::string folder = drive.folder.string();
  if (drive.is_missing) {
    Fail(ErrorKind::kNotFound, "the drive at {} is missing; {}", folder,
         SuggestReconnecting(manifest.folder));
  }
  if (drive.ownership == Ownership::kBorrowed) {
    Fail(ErrorKind::kIo,
         "{} is a copy of {}, and only reads that store's drive at {}; use that store, or {} "
         "with a --drive for each drive that the copy should have",
         manifest.folder.string(), drive.original.empty() ? "a store" : drive.original.string(),
         folder, SuggestCommand("setup", manifest.folder));
  }
  if (drive.ownership == Ownership::kDuplicate) {
    Fail(ErrorKind::kIo,
         "the drive at {} is missing, and the one at {} may be a backup of it, so that is only "
         "read; {}",
         drive.last_seen.string(), folder, SuggestReconnecting(manifest.folder));
  }
  if (io::FileStamp::Of(DataFolder(manifest, drive)).inode != drive.found_inode) {
    Fail(ErrorKind::kIo, "the drive at {} was unmounted or replaced; mount it there again", folder);
  }
}

std::string DescribeUnprovenDrive(const Manifest& manifest, const StoreDrive& drive) {
  return fmt::format(
      "the data at {} may still be that of another copy of the store's folder. If no other uses "
      "it, {}",
      drive.folder.string(), SuggestCommand("setup --take-over", manifest.folder));
}

FolderAnchor::FolderAnchor(const fs::path& folder)
    : path(io::NearestThatExists(folder)),
      inode(io::FileStamp::Of(path).inode),
      mount(io::FindMount(path).point) {}

void MakeDataFolder(const Manifest& manifest, StoreDrive& drive, const FolderAnchor& anchor) {
  const fs::path data_folder = DataFolder(manifest, drive);
  io::MakeFolder(data_folder);
  drive.found_inode = io::FileStamp::Of(data_folder).inode;
  if (io::FileStamp::Of(anchor.path).inode != anchor.inode ||
      io::FindMount(anchor.path).point != anchor.mount || drive.found_inode == 0) {
    std::error_code ignored;
    fs::remove(data_folder, ignored);  // Only if it is empty.
    Fail(ErrorKind::kIo, "the drive at {} was unmounted or replaced; mount it there again",
         drive.folder.string());
  }
  drive.is_missing = false;
  drive.ownership = Ownership::kOwn;
  io::SyncFolder(drive.folder);
  io::SyncFolder(drive.folder.parent_path());
}

void MakeFolderInStore(const fs::path& store, const fs::path& folder) {
  std::error_code error;
  fs::create_directory(folder, error);
  if (!fs::exists(store / kLockName)) {
    fs::remove(folder, error);
    Fail(ErrorKind::kIo, "the store {} is gone; mount its drive there again", store.string());
  }
  if (error) {
    Fail(ErrorKind::kIo, "cannot make the folder {}: {}", folder.string(), error.message());
  }
}

void ExcludeDataFromBackups(const Manifest& manifest) {
  for (const StoreDrive& drive : manifest.drives) {
    if (drive.keeps_spares() && !io::IsHung(drive.folder)) {
      io::ExcludeFromBackups(DataFolder(manifest, drive));
    }
  }
}

std::optional<fs::path> FindLostFile(const Group& group) {
  std::vector<uint64_t> ends(group.files.size());
  for (size_t number = 0; number < group.index.size(); ++number) {
    const Item item = group.index.At(number);
    if (!item.is_present()) continue;
    for (const Stripe& stripe : item.stripes) {
      for (const auto& [file, offset] : stripe.places) {
        ends[file] = std::max<uint64_t>(ends[file], offset + stripe.bytes);
      }
    }
  }
  for (size_t file = 0; file < ends.size(); ++file) {
    const io::FileStamp stamp = io::FileStamp::Of(group.files[file].path);
    if (stamp.inode == 0 || stamp.bytes < ends[file]) return group.files[file].path;
  }
  return std::nullopt;
}

void RequireInPlace(const Store& store, const Group& group) {
  for (const io::FileTable::Entry& file : group.files) {
    RequireWritable(store.manifest, store.manifest.drives[file.drive]);
  }
  if (const std::optional<fs::path> lost = FindLostFile(group)) {
    Fail(ErrorKind::kCorrupt, "{} is missing or cut short; {}", lost->string(),
         SuggestRepair(store.folder));
  }
}

void DeleteCopied(const Store& store, std::span<const Group* const> holders,
                  std::span<const fs::path> files) {
  for (const Group* group : holders) {
    RequireInPlace(store, *group);
    for (const io::FileTable::Entry& file : group->files) {
      const StoreDrive& drive = store.manifest.drives[file.drive];
      if (drive.ownership != Ownership::kUnproven) continue;
      Fail(ErrorKind::kUsage, "nothing is deleted, because {}",
           DescribeUnprovenDrive(store.manifest, drive));
    }
  }
  for (const fs::path& path : files) {
    std::error_code error;
    fs::remove(path, error);
    if (error) Fail(ErrorKind::kIo, "cannot delete {}: {}", path.string(), error.message());
  }
}

}  // namespace deltafin::store
