#include "store/drives/drive_finder.h"

#include <utility>

#include "io/files/file_stamp.h"
#include "io/watchdog/deadline.h"
#include "store/drives/drives.h"

namespace deltafin::store {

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

std::optional<std::filesystem::path> DriveFinder::FindDataFolder(size_t drive) const {
  const std::optional<StoreDrive> found = Find(drive);
  return found ? std::optional(DataFolder(driveless_, *found)) : std::nullopt;
}

}  // namespace deltafin::store
