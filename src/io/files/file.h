#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace deltafin::io {

// An open file. Failures throw an Error that names it. Reads and writes are safe on any thread.
class File {
 public:
  static File OpenToRead(const std::filesystem::path& path);
  // Empties a file that exists.
  static File Create(const std::filesystem::path& path);
  // Keeps a file that exists.
  static File OpenToUpdate(const std::filesystem::path& path);
  // Like OpenToUpdate, or only to read where that is not allowed.
  static File OpenToLock(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t Size() const;
  // Without its holes.
  uint64_t AllocatedBytes() const;

  void Read(uint64_t offset, std::span<std::byte> into) const;
  void Write(uint64_t offset, std::span<const std::byte> bytes) const;
  // Growing leaves a hole, which reads as zeros.
  void Resize(uint64_t bytes) const;
  // Gives the room of these whole blocks back, where the file system can.
  void PunchHole(uint64_t offset, uint64_t bytes) const;

  // Returns when what was written would survive a power cut.
  void Sync() const;
  // Drops the file from the page cache, so that the next read comes from the drive.
  void ForgetPages() const { ForgetPages(0, 0); }
  // Only these whole blocks. 0 bytes means to the end.
  void ForgetPages(uint64_t offset, uint64_t bytes) const;

  // A lock lasts until the file is closed. Each opening counts as another holder, in one process
  // too. A long wait is announced, and then a request to stop ends it with kCancelled.
  enum class Sharing { kExclusive, kShared };
  void Lock(Sharing sharing = Sharing::kExclusive) const;
  // False if it would have to wait.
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

// After a crash or a power cut at any point, the file is either as it was or complete. One process
// may replace a path at a time.
void ReplaceWholeFile(const std::filesystem::path& path, std::string_view bytes);
// The same by way of `empty`, which is in the same folder, and not of PATH.new.
void ReplaceThrough(const File& empty, const std::filesystem::path& path, std::string_view bytes);
// Makes the names in a folder survive a power cut.
void SyncFolder(const std::filesystem::path& folder);
// With its parents.
void MakeFolder(const std::filesystem::path& folder);
// The path itself, or the closest folder above it. It is absolute.
std::filesystem::path NearestThatExists(const std::filesystem::path& path);

}  // namespace deltafin::io
