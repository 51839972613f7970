#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/disk/drive_state.h"

namespace deltafin::io {

class File;

// Uncached reads start, end and land on multiples of this.
inline constexpr size_t kBlockBytes = 4096;

// The weight files, and the drive that each lies on.
struct FileTable {
  struct Entry {
    std::filesystem::path path;
    size_t drive = 0;
    // If set, reads go through it: the name may be gone by now, as when a store is re-placed.
    // OpenUncached makes it uncached, after which it takes only reads of whole blocks.
    std::shared_ptr<File> opened;
    bool is_lost = false;  // It or its drive is missing, so only other copies can serve.
  };
  std::vector<Entry> files;
  std::vector<std::filesystem::path> drives;  // A folder on each, to name it by.
  std::string remedy = "download it again";   // For a damaged file.

  // Gives the folder that holds a drive's files now, whose parent names the drive; or nothing if it
  // is missing. It may block, is called on any thread, and owns what it uses. It is only for files
  // whose reads have checksums. Without it, a file is opened again only at its path, and only if
  // its size and times are unchanged.
  std::function<std::optional<std::filesystem::path>(size_t drive)> find_files;
  std::set<size_t> redundant_drives;  // All that they hold has a copy on another.
  size_t largest_copied_bytes = 0;    // Of the reads that have copies.
};

// Groups files by the file system that holds them, following links.
FileTable GroupByDrive(std::span<const std::filesystem::path> files);

// What a look at a drive found.
struct DriveProbe {
  DriveState state = DriveState::kOk;
  int error_number = 0;          // For kFailing.
  std::filesystem::path folder;  // Where it is now, if it had to be found again.
  std::vector<size_t> open_files;
};

// The system's side of reading weights, which tests replace with faulty ones. Any thread may call.
// A call that hangs may outlive the reader that made it.
class Disk {
 public:
  virtual ~Disk() = default;
  // Like pread: the bytes read, which may be fewer than asked and are 0 at the end of the file, or
  // minus the errno value. -ENOENT means that the drive is missing.
  virtual ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) = 0;
  // Reads a block of the drive. If that fails, or if `is_down`, it looks for the drive and opens
  // its files again.
  virtual DriveProbe Probe(size_t /*drive*/, bool /*is_down*/) { return {}; }
};

// Makes a file's reads and writes pass the page cache, or use it. False if that is refused.
bool SetUncached(const File& file, bool uncached);

// Reads past the page cache, which would only evict what the budget keeps. Where a file system
// refuses that, at opening or at reading, it says so once and drops the pages after each read.
// After a failed read it opens the drive's files again: descriptors do not survive its absence.
std::unique_ptr<Disk> OpenUncached(const FileTable& table);

}  // namespace deltafin::io
