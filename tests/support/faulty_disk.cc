#include "support/faulty_disk.h"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/random.h"

namespace deltafin {
namespace {

class FaultyDisk final : public Disk {
 public:
  FaultyDisk(std::unique_ptr<Disk> disk, DiskFaults& faults)
      : disk_(std::move(disk)), faults_(faults) {}

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    if (faults_.reads_until_failure-- <= 0) return -EIO;
    RandomStream random(faults_.seed, calls_++);
    if (random.NextUniform() < faults_.late_read_rate) {
      std::this_thread::sleep_for(std::chrono::microseconds(random.NextBits() % 3000));
    }
    if (random.NextUniform() < faults_.short_read_rate) {
      if (random.NextBits() % 2 == 0) return -EINTR;
      into = into.first((1 + random.NextBits() % (into.size() / kBlockBytes)) * kBlockBytes);
    }
    const ptrdiff_t got = disk_->ReadSome(file, offset, into);
    const std::scoped_lock lock(faults_.mutex);
    if (got > 0) faults_.reads.push_back({file, offset, static_cast<size_t>(got)});
    return got;
  }

 private:
  std::unique_ptr<Disk> disk_;
  DiskFaults& faults_;
  std::atomic<uint64_t> calls_ = 0;
};

}  // namespace

size_t DiskFaults::CountReadsOf(size_t file, uint64_t offset) {
  const std::scoped_lock lock(mutex);
  return std::ranges::count_if(reads, [&](const Extent& read) {
    return read.file == file && read.offset <= offset && offset < read.offset + read.bytes;
  });
}

std::unique_ptr<Disk> MakeFaultyDisk(std::unique_ptr<Disk> disk, DiskFaults& faults) {
  return std::make_unique<FaultyDisk>(std::move(disk), faults);
}

}  // namespace deltafin
