#include "support/faulty_disk.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <thread>

#include "base/random.h"

namespace deltafin {
namespace {

class FaultyDisk final : public io::Disk {
 public:
  FaultyDisk(std::unique_ptr<io::Disk> disk, DiskFaults& faults)
      : disk_(std::move(disk)), faults_(faults) {}

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    const ptrdiff_t got = faults_.spared_files.contains(file) ? disk_->ReadSome(file, offset, into)
                                                              : ReadBadly(file, offset, into);
    const std::scoped_lock lock(faults_.mutex);
    if (got > 0) faults_.reads.push_back({file, offset, static_cast<size_t>(got)});
    return got;
  }

  io::DriveProbe Probe(size_t drive, bool is_down) override { return disk_->Probe(drive, is_down); }

 private:
  struct Place {
    std::atomic<uint64_t> reads = 0;
    std::atomic<size_t> spoiled_reads = 0;
  };

  ptrdiff_t ReadBadly(size_t file, uint64_t offset, std::span<std::byte> into) {
    if (faults_.reads_until_failure-- <= 0) return -EIO;
    // A place goes by its end, which the rest of a short read shares.
    const uint64_t name = MixBits(MixBits(file + 1) + offset + into.size());
    Place& place = PlaceNamed(name);
    RandomStream random(faults_.seed, name + place.reads++);
    const auto spoils = [&](double rate) {
      if (random.NextUniform() >= rate) return false;
      if (place.spoiled_reads++ >= faults_.most_spoiled_reads_per_place) return false;
      ++faults_.spoiled_reads;
      return true;
    };

    if (random.NextUniform() < faults_.late_read_rate) {
      std::this_thread::sleep_for(std::chrono::microseconds(random.NextBits() % 3000));
    }
    if (random.NextUniform() < faults_.short_read_rate) {
      if (random.NextBits() % 2 == 0) return -EINTR;
      into =
          into.first((1 + random.NextBits() % (into.size() / io::kBlockBytes)) * io::kBlockBytes);
    }
    if (spoils(faults_.failed_read_rate)) return -EIO;
    const ptrdiff_t got = disk_->ReadSome(file, offset, into);
    if (got <= 0) return got;
    if (spoils(faults_.zeroed_read_rate)) {
      std::ranges::fill(into.first(got), std::byte{0});
    } else if (spoils(faults_.flipped_bit_rate)) {
      const uint64_t bit = random.NextBits() % (8 * got);
      into[bit / 8] ^= std::byte{1} << (bit % 8);
    }
    return got;
  }

  Place& PlaceNamed(uint64_t name) {
    const std::scoped_lock lock(faults_.mutex);
    return places_[name];
  }

  std::unique_ptr<io::Disk> disk_;
  DiskFaults& faults_;
  std::map<uint64_t, Place> places_;
};

}  // namespace

void DiskFaults::ConfineTo(const io::FileTable& table, size_t drive) {
  spared_files.clear();
  for (size_t file = 0; file < table.files.size(); ++file) {
    if (table.files[file].drive != drive) spared_files.insert(file);
  }
}

size_t DiskFaults::CountReadsOf(size_t file, uint64_t offset) {
  const std::scoped_lock lock(mutex);
  return std::ranges::count_if(reads, [&](const io::Extent& read) {
    return read.file == file && read.offset <= offset && offset < read.offset + read.bytes;
  });
}

std::unique_ptr<io::Disk> MakeFaultyDisk(std::unique_ptr<io::Disk> disk, DiskFaults& faults) {
  return std::make_unique<FaultyDisk>(std::move(disk), faults);
}

}  // namespace deltafin
