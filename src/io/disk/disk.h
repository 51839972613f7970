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

// The offset, length and address of an uncached read are multiples of this.
inline constexpr size_t kBlockBytes = 4096;

// The weight files, and the drive that each lies on.
struct FileTable {
  struct Entry {
    std::filesystem::path path;
    size_t drive = 0;
    // The file, if it is open already. Its name may be gone by now, as when a store is re-placed.
    // OpenUncached makes it uncached, after which it takes only reads of whole blocks.
    std::shared_ptr<File> opened;
    bool is_lost = false;  // The file or its drive is missing; only other copies can serve.
  };
  std::vector<Entry> files;
  std::vector<std::filesystem::path> drives;  // One folder per drive, which names it in messages.
  std::string remedy = "download it again";   // The advice given for a damaged file.

  // Finds the folder that holds a drive's files now (its parent names the drive), or nothing if the
  // drive is missing. It may block, runs on any thread, and owns what it uses. Set it only for
  // files whose reads have checksums. If it is unset, a file is reopened only at its old path, and
  // only if its size and times are unchanged.
  std::function<std::optional<std::filesystem::path>(size_t drive)> find_files;
  std::set<size_t> redundant_drives;  // Drives whose every byte has a copy on another drive.
  size_t largest_copied_bytes = 0;    // The size of the largest read that has copies.
};

// Groups files by the file system that holds them, following links.
FileTable GroupByDrive(std::span<const std::filesystem::path> files);

// The result of Disk::Probe.
struct DriveProbe {
  DriveState state = DriveState::kOk;
  int error_number = 0;          // The errno value, if the state is kFailing.
  std::filesystem::path folder;  // The drive's folder, if it had to be found again.
  std::vector<size_t> open_files;
};

// The system calls that read weights; tests replace them with faulty ones. Any thread may call. A
// call that hangs may outlive the reader that made it.
class Disk {
 public:
  virtual ~Disk() = default;
  // Like pread: the bytes read, which may be fewer than asked and are 0 at the end of the file, or
  // minus the errno value. -ENOENT means that the drive is missing.
  virtual ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) = 0;
  // Reads one block of the drive. If that fails, or if `is_down`, it searches for the drive and
  // reopens its files.
  virtual DriveProbe Probe(size_t /*drive*/, bool /*is_down*/) { return {}; }
};

// Makes a file's reads and writes bypass the page cache, or use it. False if that is refused.
bool SetUncached(const File& file, bool uncached);

// A Disk that bypasses the page cache, which would only evict what the budget keeps. If a file
// system refuses, at opening or at reading, it warns once and drops the pages after each read. A
// failed read reopens the drive's files, since descriptors do not survive a disconnection.
std::unique_ptr<Disk> OpenUncached(const FileTable& table);

}  // namespace deltafin::io
