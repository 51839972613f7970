#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace deltafin {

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
};

// Groups files by the file system that holds them, following links.
FileTable GroupByDrive(std::span<const std::filesystem::path> files);

// The system's side of reading weights, which tests replace with faulty ones. Any thread may call.
class Disk {
 public:
  virtual ~Disk() = default;
  // Like pread: the bytes read, which may be fewer than asked and are 0 at the end of the file, or
  // minus the errno value.
  virtual ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) = 0;
};

// Makes a file's reads and writes pass the page cache, or use it. False if that is refused.
bool SetUncached(const File& file, bool uncached);

// Reads past the page cache, which would only evict what the budget keeps. Where a file system
// refuses that, at opening or at reading, it says so once and drops the pages after each read.
std::unique_ptr<Disk> OpenUncached(const FileTable& table);

}  // namespace deltafin
