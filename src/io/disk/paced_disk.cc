#include "io/disk/paced_disk.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "base/strings.h"

namespace deltafin::io {
namespace {

class PacedDisk final : public Disk {
 public:
  PacedDisk(std::unique_ptr<Disk> disk, const FileTable& table, std::vector<double> gb_s)
      : disk_(std::move(disk)), gb_s_(std::move(gb_s)), free_at_s_(gb_s_.size()) {
    for (const FileTable::Entry& file : table.files) drive_of_file_.push_back(file.drive);
  }

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    const size_t drive = drive_of_file_[file];
    if (gb_s_[drive] == kUnpaced) return disk_->ReadSome(file, offset, into);
    // The real read runs within the emulated one, so only the slower of the two counts.
    const double transferred_s = Book(drive, into.size());
    const ptrdiff_t got = disk_->ReadSome(file, offset, into);
    const double left_s = std::max(0.0, transferred_s - clock_.seconds());
    std::this_thread::sleep_for(std::chrono::duration<double>(left_s + kPacedLatencySeconds));
    return got;
  }

  DriveProbe Probe(size_t drive, bool is_down) override { return disk_->Probe(drive, is_down); }

 private:
  // Reserves the drive for `bytes` more, and returns the time at which that transfer ends.
  double Book(size_t drive, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    double& free_at_s = free_at_s_[drive];
    free_at_s = std::max(free_at_s, clock_.seconds()) + bytes / (gb_s_[drive] * 1e9);
    return free_at_s;
  }

  std::unique_ptr<Disk> disk_;
  std::vector<size_t> drive_of_file_;
  std::vector<double> gb_s_;
  Stopwatch clock_;
  std::mutex mutex_;
  std::vector<double> free_at_s_;
};

}  // namespace

std::vector<double> PaceOfEachDrive(std::span<const double> pace_gb_s, size_t drives) {
  std::vector<double> rates(pace_gb_s.begin(), pace_gb_s.end());
  if (rates.size() > 1 && rates.size() != drives) {
    Fail(ErrorKind::kUsage, "--pace has {} rates for {}; give one for each, or one for all",
         rates.size(), Counted(drives, "drive"));
  }
  rates.resize(drives, pace_gb_s.empty() ? kUnpaced : pace_gb_s.front());
  return rates;
}

std::unique_ptr<Disk> MakePacedDisk(std::unique_ptr<Disk> disk, const FileTable& table,
                                    std::span<const double> pace_gb_s) {
  if (pace_gb_s.empty()) return disk;
  return std::make_unique<PacedDisk>(std::move(disk), table,
                                     PaceOfEachDrive(pace_gb_s, table.drives.size()));
}

}  // namespace deltafin::io
