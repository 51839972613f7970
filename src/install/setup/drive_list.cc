#include "install/drive_list.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "format/store/drives.h"
#include "format/store/guard.h"
#include "format/store/ownership.h"
#include "io/mounts.h"
#include "io/read_rate.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Version 0.1 listed a drive before it made its data folder.
bool HasDataFolder(const Store& store, const StoreDrive& drive) {
  return drive.inode != 0 || HoldsData(store, drive);
}

std::vector<DriveChoice> ListPresentDrives(const Store& store) {
  std::vector<DriveChoice> choices;
  for (const StoreDrive& drive : store.manifest.drives) {
    if (drive.is_retiring) continue;
    if (HasDataFolder(store, drive)) RequireWritable(store.manifest, drive);
    choices.push_back({drive.folder});
  }
  return choices;
}

void RequireUsable(const fs::path& folder, const std::vector<StoreDrive>& chosen) {
  if (std::ranges::count(chosen, folder, &StoreDrive::folder) > 0) {
    Fail(ErrorKind::kUsage, "--drive names {} twice", folder.string());
  }
  if (std::error_code error; fs::exists(folder, error) && !fs::is_directory(folder, error)) {
    Fail(ErrorKind::kUsage, "--drive {} is not a folder; name a folder on the mounted drive",
         folder.string());
  }
}

// The drive that the folder holds, taken out of `unchosen`, or else a new one, which is missing
// until its data folder is made.
StoreDrive TakeDriveAt(const Store& store, const fs::path& folder,
                       std::vector<StoreDrive>& unchosen) {
  for (auto listed = unchosen.begin(); listed != unchosen.end(); ++listed) {
    StoreDrive drive = *listed;
    drive.folder = folder;
    if (IsDriveAt(store.manifest, drive, folder)) {
      JudgeDrive(store.manifest, drive);
    } else if (listed->folder != folder || HasDataFolder(store, drive)) {
      continue;
    }
    if (drive.standing == Standing::kBorrowed) continue;
    drive.is_retiring = false;
    unchosen.erase(listed);
    return drive;
  }
  return {.id = MakeRandomId(), .folder = folder, .is_missing = true};
}

// Taking such a folder for a new drive would fill the disk under an empty mount point.
void RequireNoMountPoint(const Store& store, const StoreDrive& chosen,
                         const std::vector<StoreDrive>& unchosen) {
  const auto belongs_there = [&](const StoreDrive& drive) {
    return !drive.is_retiring && drive.standing != Standing::kBorrowed &&
           (drive.is_missing ? drive.folder : drive.last_seen) == chosen.folder;
  };
  if (const fs::path point = FindEmptyMountPoint(chosen.folder);
      chosen.is_missing && !point.empty()) {
    Fail(ErrorKind::kNotFound, "nothing is mounted at {}, where /etc/fstab has a drive; mount it",
         point.string());
  }
  const auto former = std::ranges::find_if(unchosen, belongs_there);
  if (!chosen.is_missing || IsWithin(chosen.folder, store.folder) || former == unchosen.end()) {
    return;
  }
  if (!former->is_missing && former->standing != Standing::kDuplicate) {
    Fail(ErrorKind::kNotFound,
         "the drive that was at {} is now at {}; give --drive that. If another has taken its "
         "place, give --drive a new folder on it",
         chosen.folder.string(), former->folder.string());
  }
  Fail(ErrorKind::kNotFound,
       "the drive at {} is missing; mount it there. If another has taken its place, {} to fill "
       "that, or give --drive a new folder on it",
       chosen.folder.string(), SuggestRepair(store.folder));
}

double MeasureRate(const fs::path& folder) {
  const double gb_s = std::max(std::round(MeasureReadRate(folder) * 1000), 1.0) / 1000;
  Notice(fmt::format("{} reads {:.2f} GB/s", folder.string(), gb_s));
  return gb_s;
}

bool ChangesPlacement(const Manifest& before, const Manifest& next,
                      const std::vector<StoreDrive>& left) {
  const auto is_changed = [&](const StoreDrive& drive) {
    const std::optional<size_t> old = before.FindDrive(drive.id);
    return !old || before.drives[*old].gb_s != drive.gb_s;
  };
  return !left.empty() || next.copies != before.copies ||
         std::ranges::any_of(next.drives, is_changed);
}

// Data that may be another store's too is never moved. A new drive in the same folder gets a copy.
void LeaveUnproven(Manifest& manifest, std::vector<StoreDrive>& left) {
  for (StoreDrive& drive : manifest.drives) {
    if (drive.standing != Standing::kUnproven) continue;
    left.push_back(drive);
    drive = {.id = MakeRandomId(), .folder = drive.folder, .gb_s = drive.gb_s, .is_missing = true};
  }
  for (StoreDrive& drive : left) {
    if (drive.standing != Standing::kUnproven) continue;
    Notice("copying, and not moving, because " + DescribeDoubt(manifest, drive) +
           " with these drives");
    drive.standing = Standing::kBorrowed;
  }
}

// One that a stopped setup began to leave is judged anew.
void TakeOver(const Manifest& manifest, std::vector<StoreDrive>& drives) {
  for (StoreDrive& drive : drives) {
    if (drive.is_retiring && drive.standing == Standing::kBorrowed && !drive.is_missing) {
      drive.standing = Standing::kUnproven;
      JudgeDrive(manifest, drive);
    }
    if (drive.standing == Standing::kUnproven) drive.standing = Standing::kOwn;
  }
}

}  // namespace

bool HoldsData(const Store& store, const StoreDrive& drive) {
  return std::ranges::any_of(store.groups, [&](const Group& group) {
    return std::ranges::count(group.index.header().files, drive.id, &DataFile::drive_id) > 0;
  });
}

Manifest ChooseDrives(const Store& store, const SetupOptions& options) {
  std::vector<DriveChoice> wanted =
      options.drives.empty() ? ListPresentDrives(store) : options.drives;
  for (const DriveChoice& addition : options.added_drives) {
    // So that the same command can go on after it was stopped.
    const auto listed =
        std::ranges::find(wanted, ResolveFolder(addition.folder), &DriveChoice::folder);
    (listed == wanted.end() ? wanted.emplace_back() : *listed) = addition;
  }
  if (wanted.empty()) wanted.push_back({store.folder});
  Manifest manifest = store.manifest;
  manifest.copies = options.copies.value_or(manifest.copies);
  std::vector<StoreDrive> unchosen = std::exchange(manifest.drives, {});
  for (const DriveChoice& choice : wanted) {
    const fs::path folder = ResolveFolder(choice.folder);
    RequireUsable(folder, manifest.drives);
    StoreDrive& drive = manifest.drives.emplace_back(TakeDriveAt(store, folder, unchosen));
    if (choice.gb_s) drive.gb_s = choice.gb_s;
  }
  for (const StoreDrive& drive : manifest.drives) RequireNoMountPoint(store, drive, unchosen);
  for (StoreDrive& drive : manifest.drives) {
    if (!drive.gb_s && wanted.size() > 1) drive.gb_s = MeasureRate(drive.folder);
  }
  if (options.take_over) {
    TakeOver(store.manifest, manifest.drives);
    TakeOver(store.manifest, unchosen);
  }
  if (ChangesPlacement(store.manifest, manifest, unchosen)) LeaveUnproven(manifest, unchosen);
  for (StoreDrive& drive : unchosen) {
    drive.is_retiring = true;
    drive.share = 0;
    manifest.drives.push_back(std::move(drive));
  }
  return manifest;
}

}  // namespace deltafin
