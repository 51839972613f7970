#include "install/drive_list.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "format/store/drives.h"
#include "io/read_rate.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

std::vector<DriveChoice> ListPresentDrives(const Store& store) {
  if (store.manifest.drives.empty()) return {{store.folder}};
  std::vector<DriveChoice> choices;
  for (const StoreDrive& drive : store.manifest.drives) {
    if (drive.is_retiring) continue;
    if (drive.is_missing && HoldsData(store, drive)) {
      Fail(ErrorKind::kNotFound, "the drive at {} is missing; {}", drive.folder.string(),
           SuggestReconnecting(store.folder));
    }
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

// The drive that the folder holds, taken out of `unchosen`, or else a new one.
StoreDrive TakeDriveAt(const Store& store, const fs::path& folder,
                       std::vector<StoreDrive>& unchosen) {
  const auto found = std::ranges::find_if(unchosen, [&](const StoreDrive& drive) {
    // A setup that was cut short may not have made the drive's data folder.
    return IsDriveAt(store.manifest, drive, folder) ||
           (drive.folder == folder && !HoldsData(store, drive));
  });
  if (found == unchosen.end()) return {MakeRandomId(), folder};
  StoreDrive drive = {found->id, folder, found->gb_s, found->share};
  unchosen.erase(found);
  return drive;
}

double MeasureRate(const fs::path& folder) {
  const double gb_s = std::max(std::round(MeasureReadRate(folder) * 1000), 1.0) / 1000;
  Notice(fmt::format("{} reads {:.2f} GB/s", folder.string(), gb_s));
  return gb_s;
}

}  // namespace

bool HoldsData(const Store& store, const StoreDrive& drive) {
  return std::ranges::any_of(store.groups, [&](const Group& group) {
    return std::ranges::count(group.index.header().files, drive.id, &DataFile::drive_id) > 0;
  });
}

Manifest ChooseDrives(const Store& store, std::span<const DriveChoice> choices) {
  const std::vector<DriveChoice> wanted =
      choices.empty() ? ListPresentDrives(store) : std::vector(choices.begin(), choices.end());
  Manifest manifest = store.manifest;
  std::vector<StoreDrive> unchosen = std::exchange(manifest.drives, {});
  for (const DriveChoice& choice : wanted) {
    const fs::path folder = ResolveFolder(choice.folder);
    RequireUsable(folder, manifest.drives);
    StoreDrive& drive = manifest.drives.emplace_back(TakeDriveAt(store, folder, unchosen));
    if (choice.gb_s) drive.gb_s = choice.gb_s;
  }
  for (StoreDrive& drive : manifest.drives) {
    if (!drive.gb_s && wanted.size() > 1) drive.gb_s = MeasureRate(drive.folder);
  }
  for (StoreDrive& drive : unchosen) {
    drive.is_retiring = true;
    drive.share = 0;
    manifest.drives.push_back(std::move(drive));
  }
  return manifest;
}

}  // namespace deltafin
