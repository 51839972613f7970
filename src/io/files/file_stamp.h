#pragma once

// Detects that a file was written to, without reading it.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace deltafin::io {

class File;

// A file's inode, size, mtime and ctime. Programs can set mtime, as `cp -p` and `tar` do, but not
// ctime. All zeros stand for a file that is absent.
struct FileStamp {
  uint64_t inode = 0;
  uint64_t bytes = 0;
  std::chrono::nanoseconds written{};
  std::chrono::nanoseconds changed{};

  // Follows links.
  static FileStamp Of(const std::filesystem::path& path);
  static FileStamp Of(const File& file);
  // Like Of, but waits for the clock step of the last change to end. File times move in steps, and
  // a second write within one step would keep the stamp.
  static FileStamp OfSettled(const std::filesystem::path& path);

  // Ignores the inode, which some file systems renumber each time that they are mounted.
  bool HasSizeAndTimesOf(const FileStamp& other) const {
    return bytes == other.bytes && written == other.written && changed == other.changed;
  }
  bool operator==(const FileStamp&) const = default;
};

// When the file was made. Zero if it is absent, or its file system does not say.
std::chrono::nanoseconds BirthTime(const std::filesystem::path& path);

// Whether the file system keeps inode numbers and ctimes, which exFAT does not. The path must be
// absolute and free of links.
bool KeepsStamps(const std::filesystem::path& path);

// A text that differs once the file has changed, in any later process too. Nothing on a file system
// that does not keep stamps.
std::optional<std::string> DescribeVersion(const std::filesystem::path& path,
                                           const FileStamp& stamp);

// Files that must stay as they are while a model runs. Any thread may use it.
class FileWatch {
 public:
  FileWatch() = default;
  explicit FileWatch(std::string meaning_of_change) : meaning_(std::move(meaning_of_change)) {}

  FileStamp Add(const std::filesystem::path& path);
  // Whether a file was last changed after that time, counted from the epoch.
  bool HasChangeAfter(std::chrono::nanoseconds time) const;
  // Throws kIo, naming the file, if one is missing or has changed.
  void RequireUnchanged() const;
  // Whether RequireUnchanged has found a change. Touches no drive.
  bool has_changed() const { return *has_changed_; }

 private:
  std::string meaning_;
  std::vector<std::pair<std::filesystem::path, FileStamp>> files_;
  std::shared_ptr<std::atomic<bool>> has_changed_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace deltafin::io
