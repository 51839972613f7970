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
#include "base/threads/core_seat.h"
#include "io/disk/disk.h"
#include "io/disk/read_plan.h"
#include "io/watchdog/deadline.h"

namespace deltafin::io {

// Read priorities, highest first: awaited now, certain to be needed soon, speculative, and
// speculative in such bulk that the drives' full rate matters more than a quick cancellation.
enum class Urgency { kNeeded, kAhead, kPrefetch, kBulk };
inline constexpr size_t kUrgencies = 4;

inline std::string_view NameOf(Urgency urgency) {
  return std::array{"needed", "ahead", "guess", "bulk"}[static_cast<size_t>(urgency)];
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
  double busy_s = 0;  // Time with at least one read in flight.
  size_t faults = 0;  // Reads that failed or gave wrong bytes.
  DriveState state = DriveState::kOk;
  size_t lost_files = 0;
  bool is_redundant = false;  // All of its data has a copy on another drive.
  bool is_awaited = false;    // A read hangs on it that no other drive can take over.
};

Health JudgeHealth(std::span<const DriveUse> drives);

class FaultLog;
class Schedule;
struct Chunk;
struct ReadFault;

// Reads weight files in the background. Any thread may call it.
//
// Each drive has kReadsPerDrive worker threads. One monitor thread times their calls, and schedules
// probes of drives that are down. One mutex guards the shared state, and is released for reads and
// callbacks. The caller owns a request's buffer; the reader owns the rest.
//
// A request is cut into chunks. A chunk is queued at the replica that would deliver it first, goes
// in flight, and is delivered. After an error or a bad checksum it is retried, and then moved to
// another replica; with none left, its request fails. If it misses the deadline, its worker is
// abandoned and another replica takes over; with none, it is waited for, as a Stall.
class Reader {
 public:
  static constexpr size_t kReadsPerDrive = 8;

  struct Request;
  using Ticket = std::shared_ptr<Request>;
  // Gets null on success. It runs once, on any thread, after the last write to the buffer.
  using Callback = std::function<void(std::exception_ptr)>;

  // The most memory that a reader takes for bounce buffers.
  static size_t WorkingBytes(const FileTable& table);

  Reader(FileTable table, std::unique_ptr<Disk> disk,
         const Deadline& deadline = Deadline::OfDrives());
  // Waits for the requests that have not ended.
  ~Reader();

  // `buffer` is block-aligned, and stays alive until `done` runs. Requests may end in any order.
  Ticket Submit(std::span<const BlockRead> reads, std::byte* buffer, Urgency urgency,
                Callback done);
  // Drops the request's reads that have not begun, and stops a prefetch's others within a step.
  // If that leaves anything unread, it ends with kCancelled.
  void Cancel(const Ticket& ticket);
  // Raises the rest of a request to Urgency::kNeeded.
  void Promote(const Ticket& ticket);

  // Start is Submit with a future in place of the callback. ReadNow also waits for it.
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

  std::shared_ptr<Worker> StartWorker(size_t drive, size_t slot);
  void Serve(size_t drive, Worker& worker, CoreSeat& seat);
  bool AwaitWork(size_t drive, Worker& worker, Lock& lock);
  // Read and Probe return false if the worker was abandoned; the reader may be gone by then.
  bool Read(size_t drive, Worker& worker, CoreSeat& seat, Lock& lock);
  bool Probe(size_t drive, Worker& worker, Lock& lock);
  void Dispatch();
  void Deliver(const Chunk& chunk, double begun_s, Lock& lock);
  void Recover(Chunk chunk, ReadFault fault, Lock& lock);
  void AddToDemand(Request& request);
  void EndAsCancelled(Request& request, size_t count, Lock& lock);
  void EndChunks(Request& request, size_t count, Lock& lock);

  // In reader_monitor.cc.
  void Monitor();
  void WatchWorkers(size_t drive, Lock& lock);
  void PlanProbe(size_t drive);
  bool FindFallback(Chunk& chunk) const;
  void NoteFault(const Chunk& chunk);
  void NoteProbe(size_t drive, const DriveProbe& probe, std::optional<ReadFault> retest_fault);
  bool ChangeState(size_t drive, DriveState state);

  const FileTable table_;
  const std::shared_ptr<Disk> disk_;
  const Deadline deadline_;
  std::vector<std::atomic<bool>> is_lost_;  // Indexed by file.
  const Stopwatch clock_;

  mutable std::mutex mutex_;  // Guards the requests, and all that follows.
  std::unique_ptr<Schedule> schedule_;
  std::unique_ptr<FaultLog> fault_log_;
  std::vector<Drive> drives_;
  size_t open_requests_ = 0;
  std::condition_variable work_ended_;  // Signals the end of the last request, or of a probe.
  bool stopping_ = false;
  size_t requests_in_demand_ = 0;
  double demand_since_s_ = 0;
  ReadDemand demand_;
  std::condition_variable stop_monitor_;
  bool is_monitor_stopping_ = false;
  std::thread monitor_;
};

}  // namespace deltafin::io
