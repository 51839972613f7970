#include "io/files/timed_file.h"

#include <cstring>
#include <new>
#include <utility>

#include "base/fail.h"
#include "io/disk/block_buffer.h"
#include "io/watchdog/deadline.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailAsHung(std::string_view verb, const fs::path& path) {
  Fail(ErrorKind::kIo, "cannot {} {}: its drive does not answer", verb, path.string());
}

}  // namespace

std::shared_ptr<File> OpenWithDeadline(const fs::path& folder, const fs::path& path) {
  std::optional<File> file = CallWithDeadline(folder, [path] { return File::OpenToRead(path); });
  if (!file) FailAsHung("open", path);
  return std::make_shared<File>(std::move(*file));
}

void ReadWithDeadline(const fs::path& folder, const std::shared_ptr<File>& file, uint64_t offset,
                      std::span<std::byte> into) {
  if (into.empty()) return;
  // The bounce buffer is reused, as page faults would outlast the read. A hung read keeps it.
  thread_local std::shared_ptr<BlockBuffer> buffer;
  if (!buffer) buffer = std::make_shared<BlockBuffer>();
  std::byte* const data = buffer->Fit(into.size());
  if (data == nullptr) throw std::bad_alloc();
  const std::span bounce(data, into.size());
  if (!RunWithDeadline(folder,
                       [file, offset, bounce, kept = buffer] { file->Read(offset, bounce); })) {
    buffer.reset();
    FailAsHung("read", file->path());
  }
  std::memcpy(into.data(), data, into.size());
}

}  // namespace deltafin::io
