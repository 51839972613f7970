#pragma once

#include <atomic>
#include <climits>
#include <memory>
#include <mutex>
#include <vector>

#include "io/disk.h"
#include "io/read_plan.h"

namespace deltafin {

// What a faulty disk does, and its record of the reads. It must outlive the disk.
struct DiskFaults {
  static constexpr int kNever = INT_MAX;

  uint64_t seed = 0;
  double short_read_rate = 0;  // Half of these are interrupted before the first byte.
  double late_read_rate = 0;
  std::atomic<int> reads_until_failure = kNever;

  // How many reads have covered that byte.
  size_t CountReadsOf(size_t file, uint64_t offset);

  std::mutex mutex;
  std::vector<Extent> reads;
};

std::unique_ptr<Disk> MakeFaultyDisk(std::unique_ptr<Disk> disk, DiskFaults& faults);

}  // namespace deltafin
