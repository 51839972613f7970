#include "io/files/file_stamp.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <thread>

#include "base/fail.h"
#include "io/files/file.h"
#include "io/files/mounts.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

constexpr auto kTypesThatKeepStamps = std::to_array<std::string_view>(
    {"apfs", "bcachefs", "btrfs", "ceph", "ext3", "ext4", "f2fs", "gpfs", "hfs", "lustre", "nfs",
     "nfs4", "overlay", "tmpfs", "xfs", "zfs"});

std::chrono::nanoseconds SinceEpoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// At least a tick of the file system's clock, which on Linux is up to 10 ms.
std::chrono::milliseconds ClockStep(const FileStamp& stamp) {
  const bool counts_seconds = (stamp.changed % std::chrono::seconds(1)).count() == 0;
  return std::chrono::milliseconds(counts_seconds ? 1020 : 20);
}

FileStamp StampOf(const struct stat& status) {
  FileStamp stamp = {status.st_ino, static_cast<uint64_t>(status.st_size)};
#ifdef __APPLE__
  stamp.written = SinceEpoch(status.st_mtimespec);
  stamp.changed = SinceEpoch(status.st_ctimespec);
#else
  stamp.written = SinceEpoch(status.st_mtim);
  stamp.changed = SinceEpoch(status.st_ctim);
#endif
  return stamp;
}

}  // namespace

FileStamp FileStamp::Of(const fs::path& path) {
  const BlockingCall call("examine", path);
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? StampOf(status) : FileStamp();
}

FileStamp FileStamp::Of(const File& file) {
  const BlockingCall call("examine", file.path());
  struct stat status{};
  return fstat(file.descriptor(), &status) == 0 ? StampOf(status) : FileStamp();
}

FileStamp FileStamp::OfSettled(const fs::path& path) {
  const FileStamp stamp = Of(path);
  const std::chrono::milliseconds step = ClockStep(stamp);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - stamp.changed;
  if (std::chrono::abs(age) < step) std::this_thread::sleep_for(step - age);
  return stamp;
}

std::chrono::nanoseconds BirthTime(const fs::path& path) {
  const BlockingCall call("examine", path);
#ifdef __APPLE__
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return SinceEpoch(status.st_birthtimespec);
#else
  struct statx status{};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0) {
    return {};
  }
  return SinceEpoch({.tv_sec = status.stx_btime.tv_sec, .tv_nsec = status.stx_btime.tv_nsec});
#endif
}

bool KeepsStamps(const fs::path& path) {
  return std::ranges::count(kTypesThatKeepStamps, FindMount(path).type) > 0;
}

std::optional<std::string> DescribeVersion(const fs::path& path, const FileStamp& stamp) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (error || !KeepsStamps(target)) return std::nullopt;
  return fmt::format("{} {} {} {} {}", stamp.inode, stamp.bytes, stamp.written.count(),
                     stamp.changed.count(), target.string());
}

FileStamp FileWatch::Add(const fs::path& path) {
  return files_.emplace_back(fs::absolute(path), FileStamp::OfSettled(path)).second;
}

bool FileWatch::HasChangeAfter(std::chrono::nanoseconds time) const {
  return std::ranges::any_of(files_, [&](const auto& file) {
    return file.second.changed + ClockStep(file.second) > time;
  });
}

void FileWatch::RequireUnchanged() const {
  for (const auto& [path, stamp] : files_) {
    const FileStamp now = FileStamp::Of(path);
    if (now.HasSizeAndTimesOf(stamp)) continue;
    if (now == FileStamp()) {
      Fail(ErrorKind::kIo, "{} is missing; put it back, or connect its drive", path.string());
    }
    *has_changed_ = true;
    Fail(ErrorKind::kIo, "{} has changed since the model was opened, {}; start Deltafin again",
         path.string(), meaning_);
  }
}

}  // namespace deltafin::io
