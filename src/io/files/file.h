#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace deltafin::io {

// A store has a file for each layer and drive, and macOS's soft limit is 256. The first opening of
// a File calls this: waiting until one fails would leave none for sockets, folders and libraries.
void RaiseOpenFileLimit();

// An open file. Failures throw an Error that names it. Reads and writes are safe on any thread.
class File {
 public:
  static File OpenToRead(const std::filesystem::path& path);
  // Truncates a file that exists.
  static File Create(const std::filesystem::path& path);
  // Creates the file if it is absent, and keeps its contents otherwise.
  static File OpenToUpdate(const std::filesystem::path& path);
  // Like OpenToUpdate, but falls back to read-only where writing is not allowed.
  static File OpenToLock(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t Size() const;
  // The size, less any holes.
  uint64_t AllocatedBytes() const;

  void Read(uint64_t offset, std::span<std::byte> into) const;
  void Write(uint64_t offset, std::span<const std::byte> bytes) const;
  // Growing leaves a hole, which reads as zeros.
  void Resize(uint64_t bytes) const;
  // Frees the disk space of these whole blocks, where the file system can.
  void PunchHole(uint64_t offset, uint64_t bytes) const;

  // Returns when what was written would survive a power cut.
  void Sync() const;
  // Drops the file from the page cache, so that the next read comes from the drive.
  void DropPageCache() const { DropPageCache(0, 0); }
  // Drops only a range of whole blocks. 0 bytes means to the end.
  void DropPageCache(uint64_t offset, uint64_t bytes) const;

  // A lock lasts until the file is closed. Each opening counts as another holder, in one process
  // too. A long wait is announced, and then a request to stop ends it with kCancelled.
  enum class Sharing { kExclusive, kShared };
  void Lock(Sharing sharing = Sharing::kExclusive) const;
  // Returns false instead of waiting.
  bool TryToLock(Sharing sharing = Sharing::kExclusive) const;

 private:
  File(std::filesystem::path path, int flags);

  std::filesystem::path path_;
  int descriptor_;
};

// Refuses a file of more than `limit_bytes`. The string's capacity has `spare_bytes` to spare.
std::string ReadWholeFile(const std::filesystem::path& path, size_t limit_bytes,
                          size_t spare_bytes = 0);
void WriteWholeFile(const std::filesystem::path& path, std::string_view bytes);

// Replaces atomically: after a crash or a power cut at any point, the file is either as it was or
// complete. One process may replace a path at a time.
void ReplaceWholeFile(const std::filesystem::path& path, std::string_view bytes);
// ReplaceWholeFile with `empty`, a file in the same folder, as the temporary instead of PATH.new.
void ReplaceThrough(const File& empty, const std::filesystem::path& path, std::string_view bytes);
// Makes the names in a folder survive a power cut.
void SyncFolder(const std::filesystem::path& folder);
// Also makes missing parents.
void MakeFolder(const std::filesystem::path& folder);
// The path if it exists, or else its closest existing ancestor. The result is absolute.
std::filesystem::path NearestThatExists(const std::filesystem::path& path);

}  // namespace deltafin::io
