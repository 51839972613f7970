#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "io/disk.h"
#include "io/read_plan.h"

namespace deltafin {

// A drive takes each kind of read before the next.
enum class Urgency { kNeeded, kAhead, kGuess };
inline constexpr size_t kUrgencies = 3;

// The time during which any needed read was outstanding, and what those reads delivered.
struct ReadDemand {
  uint64_t bytes = 0;
  double seconds = 0;
};

struct DriveUse {
  std::string path;
  uint64_t bytes = 0;
  double busy_s = 0;  // With at least one read in flight.
};

// Reads weight files in the background: a few threads and a queue for each drive. Any thread may
// call it.
class Reader {
 public:
  static constexpr size_t kReadsPerDrive = 8;

  struct Job;
  using Ticket = std::shared_ptr<Job>;
  // Gets null on success. It runs once, on any thread, after the last write to the image.
  using Callback = std::function<void(std::exception_ptr)>;

  Reader(FileTable table, std::unique_ptr<Disk> disk);
  ~Reader();

  // `image` is block-aligned, and stays alive until `done` runs. Jobs may end in any order.
  Ticket Submit(std::span<const BlockRead> reads, std::byte* image, Urgency urgency, Callback done);
  // Drops the job's reads that have not begun. If there were any, it ends with kCancelled.
  void Cancel(const Ticket& ticket);
  // Makes the rest of a job needed.
  void Promote(const Ticket& ticket);

  void ReadNow(std::span<const BlockRead> reads, std::byte* image);

  const FileTable& table() const { return table_; }
  std::vector<DriveUse> Use() const;
  ReadDemand Demand() const;

 private:
  struct Chunk;
  struct Drive;

  void Serve(Drive& drive);
  void ReadChunk(const Chunk& chunk) const;
  void EndChunks(Job& job, size_t count, const std::exception_ptr& error,
                 std::unique_lock<std::mutex>& lock);

  FileTable table_;
  std::unique_ptr<Disk> disk_;
  mutable std::mutex mutex_;  // Guards the drives and the jobs.
  std::vector<std::unique_ptr<Drive>> drives_;
  bool stopping_ = false;
  size_t needed_jobs_ = 0;
  Stopwatch needed_since_;
  ReadDemand demand_;
};

}  // namespace deltafin
