#include "io/read_rate.h"

#include <chrono>
#include <cstring>

#include "base/fail.h"
#include "base/memory_pool.h"
#include "base/sizes.h"
#include "io/drive_sampler.h"
#include "io/file.h"
#include "io/scratch_file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kReadingTime(500);
// Of 2 MiB each, these last the fastest drives for that time.
constexpr size_t kReads = 4096;
// The reads land here in turn. It is twice what a drive can have in flight.
constexpr size_t kImageBytes = 32 * kMiB;

// One job for all of the reads, so that the drive's queue never runs dry.
void ReadUntilTimeIsUp(Reader& reader, std::span<const BlockRead> reads, std::byte* image) {
  auto [ticket, outcome] = reader.Start(reads, image, Urgency::kNeeded);
  outcome.wait_for(kReadingTime);
  reader.Cancel(ticket);
  try {
    outcome.get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) throw;
  }
}

}  // namespace

double MeasureReadRate(const fs::path& folder) {
  try {
    FileTable table;
    AddScratchDrive(table, NearestThatExists(folder));
    Reader reader(table, OpenUncached(table));
    return MeasureReadRate(reader, 0);
  } catch (const Error& error) {
    Fail(error.kind(),
         "cannot measure the drive at {0}: {1}; or state its rate, as --drive {0}:GBPS",
         folder.string(), error.what());
  }
}

double MeasureReadRate(Reader& reader, size_t drive) {
  DriveSampler sampler(reader.table(), drive);
  std::vector<BlockRead> reads;
  while (reads.size() < kReads) {
    for (BlockRead& read : sampler.Pick(kImageBytes, 0)) reads.push_back(std::move(read));
  }
  MemoryPool pool("--ram", SIZE_MAX, MakePageAllocator());
  const Buffer image = pool.Allocate(kImageBytes, "measuring a drive");
  std::memset(image.data(), 0, image.size());  // Page faults are not the drive's doing.

  const DriveUse before = reader.Use()[drive];
  ReadUntilTimeIsUp(reader, reads, image.data());
  const DriveUse after = reader.Use()[drive];
  return (after.bytes - before.bytes) / (after.busy_s - before.busy_s) / 1e9;
}

}  // namespace deltafin
