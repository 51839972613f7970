#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailWithErrno(std::string_view verb, const fs::path& path) {
  const int number = errno;
  Fail(number == ENOENT ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot {} {}: {}", verb,
       path.string(), DescribeErrno(number));
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) FailWithErrno("open", path_);
}

File File::OpenToRead(const fs::path& path) {
  // Opening a pipe would wait for a writer.
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    Fail(ErrorKind::kIo, "cannot read {}: it is not an ordinary file", path.string());
  }
  return {path, O_RDONLY};
}

File File::Create(const fs::path& path) { return {path, O_RDWR | O_CREAT | O_TRUNC}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::Size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) FailWithErrno("examine", path_);
  return status.st_size;
}

void File::Read(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(descriptor_, into.data(), into.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) FailWithErrno("read", path_);
    if (got == 0) Fail(ErrorKind::kCorrupt, "{} ends early, at byte {}", path_.string(), offset);
    offset += got;
    into = into.subspan(got);
  }
}

void File::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) FailWithErrno("write", path_);
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void File::Resize(uint64_t bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) FailWithErrno("resize", path_);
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

}  // namespace deltafin
