#include "io/disk.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "base/console.h"
#include "io/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

class UncachedDisk final : public Disk {
 public:
  explicit UncachedDisk(const FileTable& table) : cached_(table.files.size()) {
    for (const FileTable::Entry& entry : table.files) {
      files_.push_back(entry.opened);
      if (entry.is_lost) continue;
      if (!entry.opened) files_.back() = std::make_shared<File>(File::OpenToRead(entry.path));
      if (!SetUncached(*files_.back(), true)) FallBack(files_.size() - 1);
    }
  }

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    if (!files_[file]) return -ENOENT;
    const int descriptor = files_[file]->descriptor();
    const bool cached = cached_[file];
    const ssize_t got = pread(descriptor, into.data(), into.size(), offset);
    if (got < 0 && errno == EINVAL && !cached) {
      FallBack(file);
      return ReadSome(file, offset, into);
    }
    if (got < 0) return -errno;
#ifdef POSIX_FADV_DONTNEED
    if (cached && got > 0) posix_fadvise(descriptor, offset, got, POSIX_FADV_DONTNEED);
#endif
    return got;
  }

 private:
  void FallBack(size_t file) {
    SetUncached(*files_[file], false);
    cached_[file] = true;
    std::call_once(said_, [&] {
      Notice(fmt::format("the file system of {} refuses uncached reads; using ordinary ones",
                         files_[file]->path().parent_path().string()));
    });
  }

  std::vector<std::shared_ptr<File>> files_;
  std::vector<std::atomic<bool>> cached_;
  std::once_flag said_;
};

}  // namespace

bool SetUncached(const File& file, bool uncached) {
#ifdef __APPLE__
  return fcntl(file.descriptor(), F_NOCACHE, uncached ? 1 : 0) == 0;
#else
  return fcntl(file.descriptor(), F_SETFL, uncached ? O_DIRECT : 0) == 0;
#endif
}

FileTable GroupByDrive(std::span<const fs::path> files) {
  FileTable table;
  std::vector<dev_t> devices;
  for (const fs::path& path : files) {
    struct stat status{};
    stat(path.c_str(), &status);  // A missing file is reported when it is opened.
    const size_t drive = std::find(devices.begin(), devices.end(), status.st_dev) - devices.begin();
    if (drive == devices.size()) {
      devices.push_back(status.st_dev);
      table.drives.push_back(fs::weakly_canonical(path).parent_path());
    }
    table.files.push_back({path, drive});
  }
  return table;
}

std::unique_ptr<Disk> OpenUncached(const FileTable& table) {
  return std::make_unique<UncachedDisk>(table);
}

}  // namespace deltafin
