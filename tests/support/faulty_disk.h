#pragma once

#include <atomic>
#include <climits>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "io/disk/disk.h"
#include "io/disk/read_plan.h"

namespace deltafin {

// What a faulty disk does, and its record of the reads. It must outlive the disk. The seed decides
// what befalls the nth read of each place, in whatever order the threads come. Only what is atomic
// may change while reads are in flight.
struct DiskFaults {
  static constexpr int kNever = INT_MAX;

  uint64_t seed = 0;
  double short_read_rate = 0;  // Half of these are interrupted before the first byte.
  std::atomic<double> late_read_rate = 0;

  // These three spoil a read. Only a checksum shows the last two.
  double failed_read_rate = 0;
  double flipped_bit_rate = 0;
  double zeroed_read_rate = 0;
  // With 2 or fewer, a reader's own tries overcome them all.
  size_t most_spoiled_reads_per_place = SIZE_MAX;

  // After so many more, every read fails, as when a drive vanishes.
  std::atomic<int> reads_until_failure = kNever;

  // Spares the files of all other drives, and does not count their reads towards the failure.
  void ConfineTo(const io::FileTable& table, size_t drive);
  // How many reads have covered that byte.
  size_t CountReadsOf(size_t file, uint64_t offset);

  std::set<size_t> spared_files;
  std::atomic<size_t> spoiled_reads = 0;
  std::mutex mutex;
  std::vector<io::Extent> reads;
};

std::unique_ptr<io::Disk> MakeFaultyDisk(std::unique_ptr<io::Disk> disk, DiskFaults& faults);

}  // namespace deltafin
