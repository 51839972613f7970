#include "io/files/scratch_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>

#include "base/fail.h"
#include "base/memory_pool.h"
#include "base/random.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "io/files/file.h"
#include "io/files/mounts.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

constexpr size_t kWriteBytes = 16 * kMiB;
constexpr size_t kMostBytes = kGiB;
constexpr double kWritingSeconds = 0.5;

void RequireRoom(const fs::path& folder, uint64_t bytes) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    Fail(ErrorKind::kNotFound, "{} is not a folder; mount its drive, or make the folder",
         folder.string());
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    const std::string reason = DescribeErrno(errno);
    Fail(ErrorKind::kIo,
         "cannot write a scratch file in {}: {}; name a folder that you may write to",
         folder.string(), reason);
  }
  const uint64_t free_bytes = QuerySpace(folder).available;
  if (free_bytes < bytes) {
    Fail(ErrorKind::kIo, "{} has {} free, and a scratch file needs {}; free some space",
         folder.string(), FormatBytes(free_bytes), FormatBytes(bytes));
  }
}

// Some drives and file systems compress, or keep equal blocks once.
void Scramble(const Buffer& buffer, size_t stride_bytes, RandomStream& random) {
  for (size_t at = 0; at < buffer.size(); at += stride_bytes) {
    const uint64_t bits = random.NextBits();
    std::memcpy(buffer.data() + at, &bits, sizeof bits);
  }
}

void Fill(const File& file, size_t room_bytes) {
  MemoryPool pool("--ram", SIZE_MAX, MakePageAllocator());
  const Buffer buffer = pool.Allocate(kWriteBytes, "a scratch file");
  RandomStream random(0, 0);
  Scramble(buffer, sizeof(uint64_t), random);

  // A file system may allow uncached writes, and then refuse each.
  SetUncached(file, true);
  if (pwrite(file.descriptor(), buffer.data(), kBlockBytes, 0) < 0) SetUncached(file, false);
  const Stopwatch clock;
  size_t bytes = 0;
  do {
    Scramble(buffer, kBlockBytes, random);
    file.Write(bytes, {buffer.data(), kWriteBytes});
    bytes += kWriteBytes;
  } while (bytes + kWriteBytes <= room_bytes && clock.seconds() < kWritingSeconds);
  file.Sync();
  file.DropPageCache();
}

}  // namespace

std::shared_ptr<File> CreateScratchFile(const fs::path& folder, uint64_t least_bytes) {
  RequireRoom(folder, least_bytes);
  const fs::path path =
      folder / fmt::format("deltafin-scratch-{}-{:08x}", getpid(), std::random_device()());
  auto file = std::make_shared<File>(File::Create(path));
  unlink(path.c_str());
  return file;
}

void AddScratchDrive(FileTable& table, const fs::path& folder) {
  const std::shared_ptr<File> file = CreateScratchFile(folder, kWriteBytes);
  // Others may be writing to the drive too, so most of its free space is left to them.
  Fill(*file, std::min<uint64_t>(kMostBytes, QuerySpace(folder).available / 4));
  table.files.push_back({.path = file->path(), .drive = table.drives.size(), .opened = file});
  table.drives.push_back(folder);
  table.remedy = "replace the drive";
}

}  // namespace deltafin::io
