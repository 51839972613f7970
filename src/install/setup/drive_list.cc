#include "install/setup/drive_list.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "base/random.h"
#include "io/disk/read_rate.h"
#include "io/files/mounts.h"
#include "store/drives/drives.h"
#include "store/drives/guard.h"
#include "store/drives/ownership.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

// Version 0.1 listed a drive before it made its data folder.
bool HasDataFolder(const store::Store& store, const store::StoreDrive& drive) {
  return drive.inode != 0 || HoldsData(store, drive);
}

std::vector<io::DriveChoice> ListPresentDrives(const store::Store& store) {
  std::vector<io::DriveChoice> choices;
  for (const store::StoreDrive& drive : store.manifest.drives) {
    if (drive.is_retiring) continue;
    if (HasDataFolder(store, drive)) store::RequireWritable(store.manifest, drive);
    choices.push_back({drive.folder});
  }
  return choices;
}

void RequireUsable(const fs::path& folder, const std::vector<store::StoreDrive>& chosen) {
  if (std::ranges::count(chosen, folder, &store::StoreDrive::folder) > 0) {
    Fail(ErrorKind::kUsage, "--drive names {} twice", folder.string());
  }
  if (std::error_code error; fs::exists(folder, error) && !fs::is_directory(folder, error)) {
    Fail(ErrorKind::kUsage, "--drive {} is not a folder; name a folder on the mounted drive",
         folder.string());
  }
}

// The drive that the folder holds, taken out of `unchosen`, or else a new one, which is missing
// until its data folder is made.
store::StoreDrive TakeDriveAt(const store::Store& store, const fs::path& folder,
                              std::vector<store::StoreDrive>& unchosen) {
  for (auto listed = unchosen.begin(); listed != unchosen.end(); ++listed) {
    store::StoreDrive drive = *listed;
    drive.folder = folder;
    if (store::IsDriveAt(store.manifest, drive, folder)) {
      store::DetermineOwnership(store.manifest, drive);
    } else if (listed->folder != folder || HasDataFolder(store, drive)) {
      continue;
    }
    if (drive.ownership == store::Ownership::kBorrowed) continue;
    drive.is_retiring = false;
    unchosen.erase(listed);
    return drive;
  }
  return {.id = MakeRandomId(), .folder = folder, .is_missing = true};
}

// Taking such a folder for a new drive would fill the disk under an empty mount point.
void RequireNoMountPoint(const store::Store& store, const store::StoreDrive& chosen,
                         const std::vector<store::StoreDrive>& unchosen) {
  const auto belongs_there = [&](const store::StoreDrive& drive) {
    return !drive.is_retiring && drive.ownership != store::Ownership::kBorrowed &&
           (drive.is_missing ? drive.folder : drive.last_seen) == chosen.folder;
  };
  if (const fs::path point = io::FindEmptyMountPoint(chosen.folder);
      chosen.is_missing && !point.empty()) {
    Fail(ErrorKind::kNotFound, "nothing is mounted at {}, where /etc/fstab has a drive; mount it",
         point.string());
  }
  const auto former = std::ranges::find_if(unchosen, belongs_there);
  if (!chosen.is_missing || store::IsWithin(chosen.folder, store.folder) ||
      former == unchosen.end()) {
    return;
  }
  if (!former->is_missing && former->ownership != store::Ownership::kDuplicate) {
    Fail(ErrorKind::kNotFound,
         "the drive that was at {} is now at {}; give --drive that. If another has taken its "
         "place, give --drive a new folder on it",
         chosen.folder.string(), former->folder.string());
  }
  Fail(ErrorKind::kNotFound,
       "the drive at {} is missing; mount it there. If another has taken its place, {} to fill "
       "that, or give --drive a new folder on it",
       chosen.folder.string(), store::SuggestRepair(store.folder));
}

double MeasureRate(const fs::path& folder) {
  const double gb_s = std::max(std::round(io::MeasureReadRate(folder) * 1000), 1.0) / 1000;
  Notice(fmt::format("{} reads {:.2f} GB/s", folder.string(), gb_s));
  return gb_s;
}

bool MovesData(const store::Manifest& before, const store::Manifest& next) {
  const auto is_changed = [&](const store::StoreDrive& drive) {
    const std::optional<size_t> old = before.FindDrive(drive.id);
    return drive.is_retiring || !old || before.drives[*old].gb_s != drive.gb_s;
  };
  return next.copies != before.copies || next.codes_experts != before.codes_experts ||
         std::ranges::any_of(next.drives, is_changed);
}

void Retire(store::Manifest& manifest, std::vector<store::StoreDrive> drives) {
  for (store::StoreDrive& drive : drives) {
    drive.is_retiring = true;
    drive.share = 0;
    manifest.drives.push_back(std::move(drive));
  }
}

// The ownership of a drive that a stopped setup began to leave is determined anew.
void TakeOver(const store::Manifest& manifest, std::vector<store::StoreDrive>& drives) {
  for (store::StoreDrive& drive : drives) {
    if (drive.is_retiring && drive.ownership == store::Ownership::kBorrowed && !drive.is_missing) {
      drive.ownership = store::Ownership::kUnproven;
      store::DetermineOwnership(manifest, drive);
    }
    if (drive.ownership == store::Ownership::kUnproven) drive.ownership = store::Ownership::kOwn;
  }
}

}  // namespace

bool HoldsData(const store::Store& store, const store::StoreDrive& drive) {
  return std::ranges::any_of(store.groups, [&](const store::Group& group) {
    return std::ranges::count(group.index.header().files, drive.id, &store::DataFile::drive_id) > 0;
  });
}

store::Manifest ChooseDrives(const store::Store& store, const SetupOptions& options) {
  std::vector<io::DriveChoice> wanted =
      options.drives.empty() ? ListPresentDrives(store) : options.drives;
  for (const io::DriveChoice& addition : options.added_drives) {
    // So that the same command can go on after it was stopped.
    const auto listed =
        std::ranges::find(wanted, store::ResolveFolder(addition.folder), &io::DriveChoice::folder);
    (listed == wanted.end() ? wanted.emplace_back() : *listed) = addition;
  }
  if (wanted.empty()) wanted.push_back({store.folder});
  store::Manifest manifest = store.manifest;
  manifest.copies = options.copies.value_or(manifest.copies);
  std::vector<store::StoreDrive> unchosen = std::exchange(manifest.drives, {});
  for (const io::DriveChoice& choice : wanted) {
    const fs::path folder = store::ResolveFolder(choice.folder);
    RequireUsable(folder, manifest.drives);
    store::StoreDrive& drive = manifest.drives.emplace_back(TakeDriveAt(store, folder, unchosen));
    if (choice.gb_s) drive.gb_s = choice.gb_s;
  }
  for (const store::StoreDrive& drive : manifest.drives)
    RequireNoMountPoint(store, drive, unchosen);
  for (store::StoreDrive& drive : manifest.drives) {
    if (!drive.gb_s && wanted.size() > 1) drive.gb_s = MeasureRate(drive.folder);
  }
  if (options.take_over) {
    TakeOver(store.manifest, manifest.drives);
    TakeOver(store.manifest, unchosen);
  }
  Retire(manifest, std::move(unchosen));
  return manifest;
}

void LeaveUnprovenDrives(const store::Manifest& before, store::Manifest& next) {
  if (!MovesData(before, next)) return;
  std::vector<store::StoreDrive> left;
  for (store::StoreDrive& drive : next.drives) {
    if (drive.ownership != store::Ownership::kUnproven) continue;
    Notice("copying, and not moving, because " + store::DescribeUnprovenDrive(next, drive) +
           " with these drives");
    drive.ownership = store::Ownership::kBorrowed;
    if (drive.is_retiring) continue;
    left.push_back(drive);
    drive = {.id = MakeRandomId(), .folder = drive.folder, .gb_s = drive.gb_s, .is_missing = true};
  }
  Retire(next, std::move(left));
}

}  // namespace deltafin::install
