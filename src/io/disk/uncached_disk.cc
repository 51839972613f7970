// The real Disk. Its descriptors are replaced after their drive has been disconnected.

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "base/console.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "io/disk/block_buffer.h"
#include "io/disk/disk.h"
#include "io/files/file.h"
#include "io/files/file_stamp.h"
#include "io/watchdog/deadline.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

// A bad sector should not have a drive's files opened again for each read of it.
constexpr size_t kTicksBetweenReopenings = 2;
// A probe tries several files, so that one bad sector does not mark the drive as failing.
constexpr size_t kFilesToProbe = 3;

bool IsSameFile(const FileStamp& before, const FileStamp& now) {
  return before.inode != 0 && now.HasSizeAndTimesOf(before);
}

class UncachedDisk final : public Disk {
 public:
  explicit UncachedDisk(const FileTable& table)
      : find_files_(table.find_files), drives_(table.drives.size()) {
    for (const FileTable::Entry& entry : table.files) {
      drives_[entry.drive].files.push_back(files_.size());
      Slot& slot = files_.emplace_back(Slot{entry.path, entry.drive});
      if (entry.is_lost) continue;
      slot.handle =
          Adopt(entry.opened ? entry.opened : std::make_shared<File>(File::OpenToRead(entry.path)));
      if (!find_files_) slot.stamp = FileStamp::Of(*slot.handle->file);
    }
  }

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    const std::shared_ptr<Handle> handle = HandleOf(file);
    const ptrdiff_t got = ReadThrough(handle, offset, into);
    if (got >= 0 || got == -EINTR) return got;

    Drive& drive = drives_[files_[file].drive];
    {
      // The drive's other reads fail too, and wait here for the first to open its files.
      const std::scoped_lock turn(drive.reopening_mutex);
      const double pause_s = kTicksBetweenReopenings * Deadline::OfDrives().tick.count();
      if (HandleOf(file) == handle && (!drive.reopened || drive.reopened->seconds() >= pause_s)) {
        Reopen(files_[file].drive, true);
        drive.reopened.emplace();
      }
    }
    const std::shared_ptr<Handle> fresh = HandleOf(file);
    if (fresh != handle) return ReadThrough(fresh, offset, into);
    if (drive.is_missing) return -ENOENT;
    return got == -ENOENT ? -EIO : got;
  }

  DriveProbe Probe(size_t drive, bool is_down) override {
    DriveProbe probe;
    // Descriptors that still work are kept, since the files' names may be gone.
    const bool is_stale = is_down || ReadABlock(drive) != 0;
    if (is_stale || ListOpenFiles(drive).size() < drives_[drive].files.size()) {
      Reopen(drive, is_stale);
    }
    if (is_stale) probe.error_number = ReadABlock(drive);
    probe.open_files = ListOpenFiles(drive);
    if (probe.error_number != 0) {
      probe.state = drives_[drive].is_missing ? DriveState::kMissing : DriveState::kFailing;
    }
    const std::scoped_lock lock(mutex_);
    probe.folder = drives_[drive].folder;
    return probe;
  }

 private:
  struct Handle {
    std::shared_ptr<File> file;
    std::atomic<bool> is_cached = false;
  };
  struct Slot {
    fs::path path;
    size_t drive = 0;
    FileStamp stamp;
    std::shared_ptr<Handle> handle;  // Guarded by mutex_. Null while the file is lost.
  };
  struct Drive {
    std::vector<size_t> files;
    fs::path folder;                       // Guarded by mutex_.
    std::atomic<bool> is_missing = false;  // As of the last Reopen.
    std::mutex reopening_mutex;
    std::optional<Stopwatch> reopened;  // Guarded by reopening_mutex.
  };

  std::shared_ptr<Handle> HandleOf(size_t file) const {
    const std::scoped_lock lock(mutex_);
    return files_[file].handle;
  }

  std::vector<size_t> ListOpenFiles(size_t drive) const {
    std::vector<size_t> files = drives_[drive].files;
    std::erase_if(files, [&](size_t file) { return !HandleOf(file); });
    return files;
  }

  std::shared_ptr<Handle> Adopt(std::shared_ptr<File> file) {
    auto handle = std::make_shared<Handle>();
    handle->file = std::move(file);
    if (!SetUncached(*handle->file, true)) FallBack(*handle);
    return handle;
  }

  void FallBack(Handle& handle) {
    SetUncached(*handle.file, false);
    handle.is_cached = true;
    std::call_once(said_, [&] {
      Notice(fmt::format("the file system of {} refuses uncached reads; using ordinary ones",
                         handle.file->path().parent_path().string()));
    });
  }

  ptrdiff_t ReadThrough(const std::shared_ptr<Handle>& handle, uint64_t offset,
                        std::span<std::byte> into) {
    if (!handle) return -ENOENT;
    const int descriptor = handle->file->descriptor();
    const bool cached = handle->is_cached;
    const ssize_t got = pread(descriptor, into.data(), into.size(), offset);
    if (got < 0 && errno == EINVAL && !cached) {
      FallBack(*handle);
      return ReadThrough(handle, offset, into);
    }
    if (got < 0) return -errno;
#ifdef POSIX_FADV_DONTNEED
    if (cached && got > 0) posix_fadvise(descriptor, offset, got, POSIX_FADV_DONTNEED);
#endif
    return got;
  }

  // Returns 0, or the errno value.
  int ReadABlock(size_t drive) {
    const std::vector<size_t> files = ListOpenFiles(drive);
    if (files.empty()) return ENOENT;
    BlockBuffer buffer;
    std::byte* const block = buffer.Fit(kBlockBytes);
    if (block == nullptr) return 0;
    int number = 0;
    for (size_t i = 0, failures = 0; i < files.size() && failures < kFilesToProbe; ++i) {
      const ptrdiff_t got = ReadThrough(HandleOf(files[i]), 0, {block, kBlockBytes});
      if (got > 0) return 0;
      if (got == 0 || got == -EINTR) continue;  // An empty file says nothing of its drive.
      number = static_cast<int>(-got);
      ++failures;
    }
    return number;
  }

  // Opens the drive's lost files, and if `is_stale` the others too. It holds no lock meanwhile.
  void Reopen(size_t index, bool is_stale) {
    Drive& drive = drives_[index];
    const std::optional<fs::path> folder = find_files_ ? find_files_(index) : std::nullopt;
    bool is_any_there = false;
    for (const size_t file : drive.files) {
      if (find_files_ && !folder) break;
      Slot& slot = files_[file];
      std::shared_ptr<Handle> handle = is_stale ? nullptr : HandleOf(file);
      if (!handle) handle = OpenAgain(slot, folder ? *folder / slot.path.filename() : slot.path);
      if (!handle) continue;
      is_any_there = true;
      const std::scoped_lock lock(mutex_);
      slot.handle.swap(handle);  // The old one is closed after the lock is released.
      if (folder) drive.folder = folder->parent_path();
    }
    drive.is_missing = !is_any_there;
  }

  // Returns null unless the file at `path` can be trusted to be the same one.
  std::shared_ptr<Handle> OpenAgain(const Slot& slot, const fs::path& path) {
    try {
      auto file = std::make_shared<File>(File::OpenToRead(path));
      if (!find_files_ && !IsSameFile(slot.stamp, FileStamp::Of(*file))) return nullptr;
      return Adopt(std::move(file));
    } catch (const Error&) {
      return nullptr;
    }
  }

  const decltype(FileTable::find_files) find_files_;
  std::vector<Slot> files_;
  std::vector<Drive> drives_;
  mutable std::mutex mutex_;
  std::once_flag said_;
};

}  // namespace

std::unique_ptr<Disk> OpenUncached(const FileTable& table) {
  return std::make_unique<UncachedDisk>(table);
}

}  // namespace deltafin::io
