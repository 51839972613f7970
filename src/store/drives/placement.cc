#include "store/drives/placement.h"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/files/file.h"
#include "io/files/mounts.h"
#include "io/watchdog/deadline.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

struct FileSystem {
  fs::path folder;
  double rate = 0;
  double room = 0;  // What is left after its copies.
  double taken = 0;
};

}  // namespace

std::vector<DriveShare> ShareAmongDrives(std::span<const DriveSpace> drives, uint64_t bytes,
                                         double copies) {
  const double copied = copies * static_cast<double>(bytes);
  const double striped = static_cast<double>(bytes) - copied;
  std::map<uint64_t, FileSystem> systems;
  double rate_left = 0;
  for (const DriveSpace& drive : drives) {
    const FileSystem first = {drive.folder, 0, static_cast<double>(drive.room_bytes)};
    FileSystem& system = systems.try_emplace(drive.file_system, first).first->second;
    system.rate += drive.gb_s;
    system.room -= copied;
    rate_left += drive.gb_s;
  }

  std::vector<FileSystem*> tightest_first;
  for (auto& [number, system] : systems) {
    if (system.room < 0 && copied > 0) {
      Fail(ErrorKind::kIo, "{} lacks {} for its copies; free some space, or lower --copies",
           system.folder.string(), FormatBytes(std::llround(-system.room)));
    }
    tightest_first.push_back(&system);
  }
  std::ranges::sort(tightest_first, {},
                    [](const FileSystem* system) { return system->room / system->rate; });
  double left = striped;
  for (FileSystem* system : tightest_first) {
    const bool is_last = system == tightest_first.back();
    system->taken = std::min(system->room, is_last ? left : left * system->rate / rate_left);
    left -= system->taken;
    rate_left -= system->rate;
  }
  if (left >= 1) {
    Fail(ErrorKind::kIo,
         "the store needs {}, which is {} more than its drives have free; free some space, or add "
         "a --drive",
         FormatBytes(std::llround(striped + copied * drives.size())),
         FormatBytes(std::llround(left)));
  }

  std::vector<DriveShare> shares;
  for (const DriveSpace& drive : drives) {
    const FileSystem& system = systems.at(drive.file_system);
    const double taken = system.taken * drive.gb_s / system.rate;
    shares.push_back({striped > 0 ? taken / striped : 0, static_cast<uint64_t>(taken + copied)});
  }
  return shares;
}

DriveSpace QueryDriveSpace(const fs::path& folder, double gb_s) {
  if (io::IsHung(folder)) return {folder, gb_s};
  const fs::path existing = io::NearestThatExists(folder);
  struct stat status{};
  stat(existing.c_str(), &status);
  const fs::space_info space = io::QuerySpace(existing);
  // File systems, and whatever else runs on them, need some room to move.
  const uint64_t margin = std::min<uint64_t>({space.capacity / 100, space.available, 2 * kGiB});
  return {folder, gb_s, space.available - margin, static_cast<uint64_t>(status.st_dev)};
}

}  // namespace deltafin::store
