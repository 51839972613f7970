#pragma once

// How a store's bytes are shared among its drives.

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace deltafin::store {

struct DriveSpace {
  std::filesystem::path folder;  // Names the drive in messages.
  double gb_s = 0;
  uint64_t room_bytes = UINT64_MAX;
  uint64_t file_system = 0;  // Drives with the same number share their free space.
};

struct DriveShare {
  double share = 0;    // The drive's fraction of the bytes that are stored only once.
  uint64_t bytes = 0;  // All that the drive holds, copies included.
};

// Shares `bytes` in proportion to the rates. A drive that lacks the room is filled, and the others
// take the rest. The fraction `copies` (0 to 1) is on every drive. Throws kIo if it cannot fit.
std::vector<DriveShare> ShareAmongDrives(std::span<const DriveSpace> drives, uint64_t bytes,
                                         double copies);

// The free space of the file system that holds the folder, or would hold it, less a margin.
DriveSpace QueryDriveSpace(const std::filesystem::path& folder, double gb_s);

}  // namespace deltafin::store
