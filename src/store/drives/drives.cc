#include "store/drives/drives.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>

#include "io/files/file_stamp.h"
#include "io/files/unindexed_folder.h"
#include "io/watchdog/deadline.h"
#include "store/drives/ownership.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostNeighbours = 1000;

// The kernel writes a space as \040.
std::string UnescapeMountPoint(std::string text) {
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos && at + 4 <= text.size();) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
    ++at;
  }
  return text;
}

// Network mounts are left out, because looking at a dead one blocks.
std::vector<fs::path> ListLocalVolumes() {
  std::vector<fs::path> volumes;
  std::ifstream mounts("/proc/self/mounts");
  for (std::string device, point, rest; mounts >> device >> point && getline(mounts, rest);) {
    if (device.starts_with("/dev/")) volumes.emplace_back(UnescapeMountPoint(point));
  }
  std::ranges::copy(ListEntries("/Volumes"), std::back_inserter(volumes));
  return volumes;
}

// Any part of the old path may have been the mount point, so each of its tails is tried.
std::optional<fs::path> Search(const Manifest& manifest, const StoreDrive& drive) {
  std::optional<fs::path> duplicate;
  const std::vector<fs::path> volumes = ListLocalVolumes();
  fs::path head = drive.folder;
  for (fs::path tail; head.has_relative_path(); head = head.parent_path()) {
    std::vector<fs::path> roots = volumes;
    // The root's and /home's entries may be network mounts.
    const fs::path parent = head.parent_path();
    if (parent.has_relative_path() && parent != "/home") {
      std::ranges::copy(ListEntries(parent), std::back_inserter(roots));
    }
    for (const fs::path& root : roots) {
      if (root / tail != drive.folder && (io::IsHung(root) || io::IsHung(root / tail))) continue;
      // A copy of the whole store has the same ids, and its data is its own.
      if (!IsDriveAt(manifest, drive, root / tail) || fs::exists(root / tail / kManifestName)) {
        continue;
      }
      const StoreDrive found = {.id = drive.id, .folder = ResolveFolder(root / tail)};
      if (io::FileStamp::Of(DataFolder(manifest, found)).inode == drive.inode) return found.folder;
      duplicate = duplicate.value_or(found.folder);
    }
    tail = head.filename() / tail;
  }
  return duplicate;
}

// Where a drive would be had it been copied together with the store's folder, likeliest first.
std::vector<fs::path> ListPlacesBesideCopy(const Manifest& manifest, const StoreDrive& drive) {
  std::vector<fs::path> places;
  if (manifest.home) {
    places.push_back(manifest.folder / drive.folder.lexically_relative(manifest.home->folder));
  }
  fs::path tail;
  for (fs::path head = drive.folder; head.has_relative_path(); head = head.parent_path()) {
    tail = head.filename() / tail;
    places.push_back(manifest.folder.parent_path() / tail);
  }
  std::ranges::transform(places, places.begin(), ResolveFolder);
  return places;
}

StoreDrive FindDrive(const Manifest& recorded, StoreDrive drive, bool may_be_copy) {
  std::vector<fs::path> places;
  if (!IsWithin(drive.folder, recorded.folder) && may_be_copy) {
    places = ListPlacesBesideCopy(recorded, drive);
  }
  places.push_back(drive.folder);
  for (const StoreDrive& other : recorded.drives) {
    if (!io::IsHung(other.folder)) places.push_back(other.folder);
  }
  const auto expected = std::ranges::find_if(
      places, [&](const fs::path& place) { return IsDriveAt(recorded, drive, place); });
  const std::optional<fs::path> found =
      expected != places.end() ? *expected : Search(recorded, drive);
  drive.is_missing = !found;
  if (!found) return drive;

  if (*found != drive.folder) drive.last_seen = std::exchange(drive.folder, *found);
  DetermineOwnership(recorded, drive);
  if (expected == places.end() && !drive.last_seen.empty() && drive.is_writable() &&
      drive.found_inode != drive.inode) {
    drive.ownership = Ownership::kDuplicate;
  }
  return drive;
}

}  // namespace

fs::path DataFolder(const Manifest& manifest, const StoreDrive& drive) {
  return io::UnindexedFolder(drive.folder / fmt::format("deltafin-{}-{}", manifest.id, drive.id));
}

bool IsDriveAt(const Manifest& manifest, const StoreDrive& drive, const fs::path& folder) {
  std::error_code error;
  return fs::is_directory(DataFolder(manifest, {.id = drive.id, .folder = folder}), error);
}

void FindDrives(Manifest& manifest) {
  const Manifest recorded = manifest;
  const bool may_be_copy = MayBeCopy(recorded);
  for (StoreDrive& drive : manifest.drives) {
    const std::optional<StoreDrive> found =
        io::CallWithDeadline(drive.folder, [=] { return FindDrive(recorded, drive, may_be_copy); });
    drive.is_missing = true;
    if (found) drive = *found;
  }
}

std::vector<fs::path> ListEntries(const fs::path& parent) {
  std::vector<fs::path> folders;
  std::error_code error;
  fs::directory_iterator entry(parent, error);
  for (size_t i = 0; i < kMostNeighbours && entry != fs::directory_iterator(); ++i) {
    folders.push_back(entry->path());
    entry.increment(error);
    if (error) break;
  }
  return folders;
}

size_t CountMissingDrives(const Manifest& manifest) {
  return std::ranges::count_if(manifest.drives, &StoreDrive::is_missing);
}

DriveFinder::DriveFinder(Manifest manifest)
    : driveless_(std::move(manifest)), drives_(std::exchange(driveless_.drives, {})) {
  driveless_.models.clear();
}

std::optional<StoreDrive> DriveFinder::Find(size_t drive) const {
  const StoreDrive& known = drives_[drive];
  if (!known.is_missing) {
    const auto look = [path = DataFolder(driveless_, known)] {
      return io::FileStamp::Of(path).inode;
    };
    const std::optional<uint64_t> inode = io::CallWithDeadline(known.folder, look);
    if (!inode) return std::nullopt;
    if (*inode != 0 && *inode == known.found_inode) return known;
  }
  // Search for this drive alone, since touching one of the others could hang.
  Manifest alone = driveless_;
  alone.drives = {known};
  FindDrives(alone);
  return alone.drives[0].is_missing ? std::nullopt : std::optional(alone.drives[0]);
}

std::optional<fs::path> DriveFinder::FindDataFolder(size_t drive) const {
  const std::optional<StoreDrive> found = Find(drive);
  return found ? std::optional(DataFolder(driveless_, *found)) : std::nullopt;
}

}  // namespace deltafin::store
