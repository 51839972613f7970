#include "io/files/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/files/lock_wait.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

// macOS refuses a read or a write of 2 GiB or more, where Linux shortens it.
constexpr size_t kMostBytesAtOnce = kGiB;
// A sound drive may have gigabytes to write before it answers.
constexpr size_t kDeadlinesToSync = 4;

[[noreturn]] void FailWithErrno(std::string_view verb, const fs::path& path) {
  const int number = errno;
  Fail(number == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot {} {}: {}", verb,
       path.string(), DescribeErrno(number));
}

int Open(const fs::path& path, int flags) {
  static std::once_flag raised;
  std::call_once(raised, RaiseOpenFileLimit);
  RequireNotHung(path);
  const BlockingCall call("open", path);
  return open(path.c_str(), flags | O_CLOEXEC, 0666);
}

struct stat Examine(const File& file) {
  const BlockingCall call("examine", file.path());
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) FailWithErrno("examine", file.path());
  return status;
}

bool SyncToMedium(int descriptor) {
#ifdef __APPLE__
  // On macOS, fsync stops at the drive's cache.
  if (fcntl(descriptor, F_FULLFSYNC) == 0) return true;
  // A write error is reported only once, so fsync, for file systems that refuse, would hide it.
  if (errno == EIO || errno == ENXIO || errno == ENOSPC || errno == EDQUOT) return false;
#endif
  return fsync(descriptor) == 0;
}

int LockOperation(File::Sharing sharing) {
  return sharing == File::Sharing::kShared ? LOCK_SH : LOCK_EX;
}

}  // namespace

void RaiseOpenFileLimit() {
  constexpr rlim_t kOpenFiles = 10'240;  // The most that macOS's manual allows.
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kOpenFiles));
  setrlimit(RLIMIT_NOFILE, &limit);
}

File::File(fs::path path, int flags) : path_(std::move(path)), descriptor_(Open(path_, flags)) {
  if (descriptor_ < 0) FailWithErrno("open", path_);
}

File File::OpenToRead(const fs::path& path) {
  RequireNotHung(path);
  const BlockingCall call("open", path);
  // Opening a pipe would wait for a writer.
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    Fail(ErrorKind::kIo, "cannot read {}: it is not an ordinary file", path.string());
  }
  return {path, O_RDONLY};
}

File File::Create(const fs::path& path) { return {path, O_RDWR | O_CREAT | O_TRUNC}; }

File File::OpenToUpdate(const fs::path& path) { return {path, O_RDWR | O_CREAT}; }

File File::OpenToLock(const fs::path& path) {
  try {
    return OpenToUpdate(path);
  } catch (const Error&) {
    if (!fs::exists(path)) throw;
    return OpenToRead(path);
  }
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ < 0) return;
  const BlockingCall call("close", path_);
  close(descriptor_);
}

uint64_t File::Size() const { return Examine(*this).st_size; }

uint64_t File::AllocatedBytes() const {
  constexpr uint64_t kStatBlockBytes = 512;
  const struct stat status = Examine(*this);
  return std::min<uint64_t>(status.st_size, status.st_blocks * kStatBlockBytes);
}

void File::Read(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const BlockingCall call("read", path_);
    const ssize_t got =
        pread(descriptor_, into.data(), std::min(into.size(), kMostBytesAtOnce), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) FailWithErrno("read", path_);
    if (got == 0) Fail(ErrorKind::kCorrupt, "{} ends early, at byte {}", path_.string(), offset);
    offset += got;
    into = into.subspan(got);
  }
}

void File::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const BlockingCall call("write", path_);
    const ssize_t put =
        pwrite(descriptor_, bytes.data(), std::min(bytes.size(), kMostBytesAtOnce), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) FailWithErrno("write", path_);
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void File::Resize(uint64_t bytes) const {
  const BlockingCall call("resize", path_);
  if (ftruncate(descriptor_, bytes) != 0) FailWithErrno("resize", path_);
}

void File::PunchHole(uint64_t offset, uint64_t bytes) const {
  const BlockingCall call("write", path_);
#ifdef __APPLE__
  fpunchhole_t hole = {0, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)};
  fcntl(descriptor_, F_PUNCHHOLE, &hole);
#else
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
#endif
}

void File::Sync() const {
  const BlockingCall call("write", path_, kDeadlinesToSync);
  if (!SyncToMedium(descriptor_)) FailWithErrno("write", path_);
}

void File::DropPageCache(uint64_t offset, uint64_t bytes) const {
  const BlockingCall call("uncache", path_);
#ifdef __APPLE__
  // There is no posix_fadvise, and F_NOCACHE still reads pages that are already cached.
  const uint64_t start = offset - offset % sysconf(_SC_PAGESIZE);
  const uint64_t end = bytes == 0 ? Size() : offset + bytes;
  if (end <= start) return;
  void* pages = mmap(nullptr, end - start, PROT_READ, MAP_SHARED, descriptor_, start);
  if (pages == MAP_FAILED) return;
  msync(pages, end - start, MS_INVALIDATE);
  munmap(pages, end - start);
#else
  posix_fadvise(descriptor_, offset, bytes, POSIX_FADV_DONTNEED);
#endif
}

void File::Lock(Sharing sharing) const {
  if (TryToLock(sharing)) return;
  errno = AwaitLock(*this, LockOperation(sharing));
  if (errno != 0) FailWithErrno("lock", path_);
}

bool File::TryToLock(Sharing sharing) const {
  const BlockingCall call("lock", path_);
  if (flock(descriptor_, LockOperation(sharing) | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) FailWithErrno("lock", path_);
  return false;
}

std::string ReadWholeFile(const fs::path& path, size_t limit_bytes, size_t spare_bytes) {
  const File file = File::OpenToRead(path);
  const uint64_t size = file.Size();
  if (size > limit_bytes) {
    Fail(ErrorKind::kCorrupt, "{} has {}, and the limit for such a file is {}; download it again",
         path.string(), FormatBytes(size), FormatBytes(limit_bytes));
  }
  std::string bytes;
  bytes.reserve(size + spare_bytes);
  bytes.resize(size);
  file.Read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void WriteWholeFile(const fs::path& path, std::string_view bytes) {
  File::Create(path).Write(0, std::as_bytes(std::span(bytes)));
}

void ReplaceWholeFile(const fs::path& path, std::string_view bytes) {
  ReplaceThrough(File::Create(fs::path(path) += ".new"), path, bytes);
}

void ReplaceThrough(const File& empty, const fs::path& path, std::string_view bytes) {
  empty.Write(0, std::as_bytes(std::span(bytes)));
  empty.Sync();
  const BlockingCall call("replace", path, kDeadlinesToSync);
  if (std::rename(empty.path().c_str(), path.c_str()) != 0) FailWithErrno("replace", path);
  SyncFolder(path.parent_path());
}

void SyncFolder(const fs::path& folder) {
  const int descriptor = Open(folder, O_RDONLY | O_DIRECTORY);
  if (descriptor < 0) FailWithErrno("open", folder);
  const BlockingCall call("write", folder, kDeadlinesToSync);
  SyncToMedium(descriptor);  // Some file systems refuse, and have no other way.
  close(descriptor);
}

void MakeFolder(const fs::path& folder) {
  const BlockingCall call("make", folder);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    Fail(ErrorKind::kIo, "cannot make the folder {}: {}", folder.string(), error.message());
}

fs::path NearestThatExists(const fs::path& path) {
  const BlockingCall call("examine", path);
  std::error_code ignored;
  fs::path nearest = fs::absolute(path, ignored);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  return nearest;
}

}  // namespace deltafin::io
