#include "io/disk/read_rate.h"

#include <chrono>
#include <cstring>
#include <deque>

#include "base/fail.h"
#include "base/memory_pool.h"
#include "base/sizes.h"
#include "io/disk/drive_sampler.h"
#include "io/files/file.h"
#include "io/files/scratch_file.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kReadingTime(500);
constexpr size_t kSlotBytes = 2 * kMiB;
// Twice what a drive can have in flight, so that its queue does not run dry.
constexpr size_t kSlots = 2 * Reader::kReadsPerDrive;

// Cancels the requests, and returns only once nothing writes to the buffer.
void Abandon(Reader& reader, const std::deque<Reader::Started>& requests) {
  for (const Reader::Started& request : requests) reader.Cancel(request.ticket);
  for (const Reader::Started& request : requests) {
    if (request.outcome.valid()) request.outcome.wait();
  }
}

// The reads use the buffer's slots in turn, each only when the previous read there has ended.
void ReadUntilTimeIsUp(Reader& reader, DriveSampler& sampler, std::byte* buffer) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + kReadingTime;
  std::deque<Reader::Started> requests;
  try {
    for (size_t turn = 0; turn < kSlots || Clock::now() < end; ++turn) {
      if (requests.size() == kSlots) {
        if (requests.front().outcome.wait_until(end) == std::future_status::timeout) break;
        requests.front().outcome.get();
        requests.pop_front();
      }
      const std::vector<BlockRead> reads = sampler.Pick(kSlotBytes, turn % kSlots * kSlotBytes);
      requests.push_back(reader.Start(reads, buffer, Urgency::kNeeded));
    }
  } catch (...) {
    Abandon(reader, requests);
    throw;
  }
  Abandon(reader, requests);
  for (Reader::Started& request : requests) {
    try {
      request.outcome.get();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCancelled) throw;
    }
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
  MemoryPool pool("--ram", SIZE_MAX, MakePageAllocator());
  const Buffer buffer = pool.Allocate(kSlots * kSlotBytes, "measuring a drive");
  std::memset(buffer.data(), 0, buffer.size());  // Page faults are not the drive's doing.

  const DriveUse before = reader.Use()[drive];
  ReadUntilTimeIsUp(reader, sampler, buffer.data());
  const DriveUse after = reader.Use()[drive];
  return (after.bytes - before.bytes) / (after.busy_s - before.busy_s) / 1e9;
}

}  // namespace deltafin::io
