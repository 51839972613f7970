#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/stopwatch.h"
#include "io/disk/disk.h"
#include "io/disk/read_plan.h"
#include "io/watchdog/deadline.h"

namespace deltafin::io {

// A drive takes each kind of read before the next.
enum class Urgency { kNeeded, kAhead, kPrefetch };
inline constexpr size_t kUrgencies = 3;

inline std::string_view NameOf(Urgency urgency) {
  return std::array{"needed", "ahead", "guess"}[static_cast<size_t>(urgency)];
}

// The time during which any needed read was outstanding, and what those reads delivered.
// Promoted read-ahead is left out, so that this is the rate of expert reads, not of the spine's.
struct ReadDemand {
  uint64_t bytes = 0;
  double seconds = 0;
};

struct DriveUse {
  std::string path;
  uint64_t bytes = 0;
  double busy_s = 0;  // With at least one read in flight.
  size_t faults = 0;  // Reads that failed or gave wrong bytes.
  DriveState state = DriveState::kOk;
  size_t lost_files = 0;
  bool is_redundant = false;  // All that it holds has a copy on another.
  bool is_awaited = false;    // A read hangs on it that no other drive can take over.
};

Health JudgeHealth(std::span<const DriveUse> drives);

class FaultLog;
class Schedule;
struct Chunk;
struct ReadFault;

// Reads weight files in the background, on a few threads for each drive. A read with copies goes to
// the drive that would deliver it first. One that fails, or does not match its checksum, is tried
// again and then taken from another copy, and so is one that misses the deadline. One that hangs
// and has no other copy is waited for, as a Stall. A drive that is down is probed, and taken back
// when it recovers. Any thread may call it.
class Reader {
 public:
  static constexpr size_t kReadsPerDrive = 8;

  struct Request;
  using Ticket = std::shared_ptr<Request>;
  // Gets null on success. It runs once, on any thread, after the last write to the image.
  using Callback = std::function<void(std::exception_ptr)>;

  // The most memory that it takes, beside its threads' stacks.
  static size_t WorkingBytes(const FileTable& table);

  Reader(FileTable table, std::unique_ptr<Disk> disk,
         const Deadline& deadline = Deadline::OfDrives());
  // Waits for the jobs that have not ended.
  ~Reader();

  // `buffer` is block-aligned, and stays alive until `done` runs. Jobs may end in any order.
  Ticket Submit(std::span<const BlockRead> reads, std::byte* buffer, Urgency urgency,
                Callback done);
  // Drops the job's reads that have not begun. If there were any, it ends with kCancelled.
  void Cancel(const Ticket& ticket);
  // Makes the rest of a job needed.
  void Promote(const Ticket& ticket);

  // Submit, for a caller that would rather wait than be called.
  struct Started {
    Ticket ticket;
    std::future<void> outcome;
  };
  Started Start(std::span<const BlockRead> reads, std::byte* buffer, Urgency urgency);
  void ReadNow(std::span<const BlockRead> reads, std::byte* buffer);

  const FileTable& table() const { return table_; }
  std::vector<DriveUse> Use() const;
  ReadDemand Demand() const;

 private:
  struct Drive;
  struct Worker;
  using Lock = std::unique_lock<std::mutex>;

  std::shared_ptr<Worker> StartWorker(size_t drive);
  void Serve(size_t drive, Worker& worker);
  bool AwaitWork(size_t drive, Worker& worker, Lock& lock);
  // Both are false if the worker was abandoned meanwhile. The reader may be gone by then.
  bool Read(size_t drive, Worker& worker, Lock& lock);
  bool Probe(size_t drive, Worker& worker, Lock& lock);
  void Dispatch();
  void Deliver(const Chunk& chunk, double begun_s, Lock& lock);
  void Recover(Chunk chunk, ReadFault fault, Lock& lock);
  void AddToDemand(Request& request);
  void EndPieces(Request& request, size_t count, Lock& lock);

  // In reader_monitor.cc.
  void Monitor();
  void WatchWorkers(size_t drive, Lock& lock);
  void PlanProbe(size_t drive);
  bool FindWayAround(Chunk& chunk) const;
  void NoteFault(const Chunk& chunk);
  void NoteProbe(size_t drive, const DriveProbe& probe, std::optional<ReadFault> trial_fault);
  bool ChangeState(size_t drive, DriveState state);

  const FileTable table_;
  const std::shared_ptr<Disk> disk_;
  const Deadline deadline_;
  std::vector<std::atomic<bool>> is_lost_;  // For each file.
  const Stopwatch clock_;

  mutable std::mutex mutex_;  // Guards the jobs, and all that follows.
  std::unique_ptr<Schedule> schedule_;
  std::unique_ptr<FaultLog> fault_log_;
  std::vector<Drive> drives_;
  size_t open_requests_ = 0;
  std::condition_variable work_ended_;  // The last job, or a probe.
  bool stopping_ = false;
  size_t requests_in_demand_ = 0;
  double demand_since_s_ = 0;
  ReadDemand demand_;
  std::condition_variable stop_monitor_;
  bool is_monitor_stopping_ = false;
  std::thread monitor_;
};

}  // namespace deltafin::io
