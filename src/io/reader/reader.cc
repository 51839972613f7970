#include "io/reader/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/activity.h"
#include "base/error.h"
#include "base/sizes.h"
#include "base/threads/core_seat.h"
#include "base/threads/spinning_lock.h"
#include "base/timeline.h"
#include "io/reader/fault_log.h"
#include "io/reader/reader_parts.h"
#include "io/reader/schedule.h"

namespace deltafin::io {

Health JudgeHealth(std::span<const DriveUse> drives) {
  Health health = Health::kOk;
  bool is_any_ok = drives.empty();
  for (const DriveUse& drive : drives) {
    const bool is_ok = drive.state == DriveState::kOk;
    if (drive.is_awaited || (!is_ok && !drive.is_redundant)) return Health::kUnavailable;
    if (!is_ok || drive.lost_files > 0) health = Health::kDegraded;
    is_any_ok = is_any_ok || is_ok;
  }
  return is_any_ok ? health : Health::kUnavailable;
}

size_t Reader::WorkingBytes(const FileTable& table) {
  return table.drives.size() * kReadsPerDrive * RoundUp(table.largest_copied_bytes, kBlockBytes);
}

Reader::Reader(FileTable table, std::unique_ptr<Disk> disk, const Deadline& deadline)
    : table_(std::move(table)),
      disk_(std::move(disk)),
      deadline_(deadline),
      is_lost_(table_.files.size()),
      schedule_(std::make_unique<Schedule>(table_.drives.size())),
      fault_log_(std::make_unique<FaultLog>(table_)),
      drives_(table_.drives.size()) {
  for (size_t file = 0; file < table_.files.size(); ++file) {
    const FileTable::Entry& entry = table_.files[file];
    is_lost_[file] = entry.is_lost;
    ++drives_[entry.drive].files;
    drives_[entry.drive].lost_files += entry.is_lost ? 1 : 0;
  }
  const Lock lock(mutex_);
  for (size_t index = 0; index < drives_.size(); ++index) {
    Drive& drive = drives_[index];
    drive.folder = table_.drives[index];
    if (drive.files > 0 && drive.lost_files == drive.files) {
      schedule_->SetState(index, IsHung(drive.folder) ? DriveState::kHung : DriveState::kMissing,
                          0);
    }
    for (size_t i = 0; i < kReadsPerDrive; ++i) drive.workers.push_back(StartWorker(index, i));
  }
  monitor_ = std::thread([this] { Monitor(); });
}

Reader::~Reader() {
  Lock lock(mutex_);
  work_ended_.wait(lock, [&] { return open_requests_ == 0; });
  stopping_ = true;
  // The monitor stays until the last probe has ended, or has been abandoned.
  work_ended_.wait(lock, [&] { return std::ranges::none_of(drives_, &Drive::IsBusy); });
  is_monitor_stopping_ = true;
  lock.unlock();
  stop_monitor_.notify_one();
  monitor_.join();
  for (Drive& drive : drives_) {
    drive.wake.notify_all();
    for (const std::shared_ptr<Worker>& worker : drive.workers) worker->thread.join();
  }
}

Reader::Ticket Reader::Submit(std::span<const BlockRead> reads, std::byte* buffer, Urgency urgency,
                              Callback done) {
  std::vector<Chunk> chunks = CutIntoChunks(reads, buffer, table_, is_lost_);
  DELTAFIN_ASSERT(!chunks.empty());
  Ticket request = std::make_shared<Request>(urgency, std::move(done), chunks.size());
  for (Chunk& chunk : chunks) {
    chunk.request = request;
    chunk.urgency = urgency;
  }
  const Lock lock = LockSpinning(mutex_);
  ++open_requests_;
  if (urgency == Urgency::kNeeded) AddToDemand(*request);
  schedule_->Add(std::move(chunks), clock_.seconds());
  Dispatch();
  return request;
}

void Reader::Cancel(const Ticket& ticket) {
  Lock lock = LockSpinning(mutex_);
  if (ticket->open_chunks == 0) return;
  ticket->is_cancelled = true;
  const size_t dropped = schedule_->Withdraw(ticket, ticket->urgency).size();
  if (dropped > 0) EndAsCancelled(*ticket, dropped, lock);
}

void Reader::Promote(const Ticket& ticket) {
  const Lock lock = LockSpinning(mutex_);
  if (ticket->open_chunks == 0 || ticket->urgency == Urgency::kNeeded) return;
  std::vector<Chunk> chunks = schedule_->Withdraw(ticket, ticket->urgency);
  for (Chunk& chunk : chunks) chunk.urgency = Urgency::kNeeded;
  if (ticket->urgency == Urgency::kPrefetch) AddToDemand(*ticket);
  ticket->urgency = Urgency::kNeeded;
  schedule_->Add(std::move(chunks), clock_.seconds());
  Dispatch();
}

Reader::Started Reader::Start(std::span<const BlockRead> reads, std::byte* buffer,
                              Urgency urgency) {
  const auto result = std::make_shared<std::promise<void>>();
  std::future<void> outcome = result->get_future();
  Ticket ticket = Submit(reads, buffer, urgency, [result](const std::exception_ptr& error) {
    error ? result->set_exception(error) : result->set_value();
  });
  return {std::move(ticket), std::move(outcome)};
}

void Reader::ReadNow(std::span<const BlockRead> reads, std::byte* buffer) {
  const ScopedActivity waiting(Activity::kAwaitingDrives);
  Start(reads, buffer, Urgency::kNeeded).outcome.get();
}

std::vector<DriveUse> Reader::Use() const {
  const Lock lock(mutex_);
  std::vector<DriveUse> uses;
  uses.reserve(drives_.size());
  for (size_t drive = 0; drive < drives_.size(); ++drive) {
    uses.push_back({.path = drives_[drive].folder.string(),
                    .bytes = drives_[drive].bytes,
                    .busy_s = schedule_->rate(drive).BusySeconds(clock_.seconds()),
                    .faults = fault_log_->fault_count(drive),
                    .state = schedule_->state(drive),
                    .lost_files = drives_[drive].lost_files,
                    .is_redundant = table_.redundant_drives.contains(drive),
                    .is_awaited = drives_[drive].stall.has_value()});
  }
  return uses;
}

ReadDemand Reader::Demand() const {
  const Lock lock = LockSpinning(mutex_);
  ReadDemand demand = demand_;
  if (requests_in_demand_ > 0) demand.seconds += clock_.seconds() - demand_since_s_;
  return demand;
}

std::shared_ptr<Reader::Worker> Reader::StartWorker(size_t drive, size_t slot) {
  auto worker = std::make_shared<Worker>();
  worker->disk = disk_;
  worker->thread = std::thread([this, drive, slot, worker] {
    CoreSeat seat(drive * kReadsPerDrive + slot);
    Serve(drive, *worker, seat);
  });
  return worker;
}

void Reader::Serve(size_t drive, Worker& worker, CoreSeat& seat) {
  MarkThreadAsWatched();
  worker.track = fmt::format("drive {}", drive + 1);
  Lock lock(mutex_);
  while (AwaitWork(drive, worker, lock)) {
    worker.age_ticks = 0;
    worker.completed_before = drives_[drive].completed;
    if (!(worker.chunk ? Read(drive, worker, seat, lock) : Probe(drive, worker, lock))) return;
  }
}

// Returns false when the reader stops.
bool Reader::AwaitWork(size_t drive, Worker& worker, Lock& lock) {
  // This thread is awake already, so it has the first pick.
  worker.chunk = schedule_->Take(drive, clock_.seconds());
  Dispatch();
  if (worker.chunk) return true;

  Drive& own = drives_[drive];
  ++own.idle_threads;
  own.wake.wait(lock, [&] { return stopping_ || !own.handed_over.empty() || own.wants_probe; });
  --own.idle_threads;
  if (own.handed_over.empty()) {
    worker.is_probing = std::exchange(own.wants_probe, false) && !stopping_;
    return worker.is_probing;
  }
  worker.chunk = std::move(own.handed_over.front());
  own.handed_over.pop_front();
  return true;
}

// The system may write to a read's memory at any time until the read returns. So a read that
// another replica could take over goes to the worker's bounce buffer, and is copied from there.
bool Reader::Read(size_t drive, Worker& worker, CoreSeat& seat, Lock& lock) {
  DELTAFIN_ASSERT(worker.chunk.has_value());
  Chunk& in_flight = *worker.chunk;
  const bool has_copies = in_flight.replicas.size() > 1;
  const double begun_s = clock_.seconds();
  lock.unlock();
  seat.Take();
  std::optional<ReadFault> fault;
  std::optional<size_t> dropped_at;
  {
    const Span span(worker.track, NameOf(in_flight.urgency));
    // Without a bounce buffer, the chunk is read like one that has no copies.
    std::byte* const bounce = has_copies ? worker.bounce.Fit(in_flight.bytes) : nullptr;
    worker.may_be_abandoned = bounce != nullptr;
    std::byte* const into = bounce != nullptr ? bounce : in_flight.into;
    size_t done = 0;
    if (in_flight.urgency == Urgency::kPrefetch) {
      const Request& request = *in_flight.request;
      done = ReadInSteps(in_flight, into, *worker.disk, [&] {
        return request.urgency == Urgency::kPrefetch && !request.is_cancelled;
      });
      if (request.is_cancelled) dropped_at = done;
    }
    if (!dropped_at) fault = ReadChunk(in_flight, into, *worker.disk, done);
    if (bounce != nullptr && !worker.may_be_abandoned.exchange(false)) return false;
    if (bounce != nullptr && !fault && !dropped_at)
      std::memcpy(in_flight.into, bounce, in_flight.bytes);
  }
  lock.lock();
  Chunk chunk = std::move(in_flight);
  worker.chunk.reset();
  ++drives_[drive].completed;
  drives_[drive].quiet_ticks = 0;
  schedule_->Complete(chunk, clock_.seconds(), dropped_at);
  if (dropped_at) {
    drives_[drive].bytes += *dropped_at;
    EndAsCancelled(*chunk.request, 1, lock);
  } else if (fault) {
    Recover(std::move(chunk), *fault, lock);
  } else {
    Deliver(chunk, begun_s, lock);
  }
  return true;
}

bool Reader::Probe(size_t drive, Worker& worker, Lock& lock) {
  const bool is_down = schedule_->state(drive) != DriveState::kOk;
  const std::optional<Chunk> retest = drives_[drive].retest;
  lock.unlock();
  worker.may_be_abandoned = true;
  const DriveProbe probe = worker.disk->Probe(drive, is_down);
  std::optional<ReadFault> retest_fault;
  if (retest && probe.state == DriveState::kOk) {
    std::byte* const into = worker.bounce.Fit(retest->bytes);
    if (into != nullptr) retest_fault = ReadChunk(*retest, into, *worker.disk);
  }
  if (!worker.may_be_abandoned.exchange(false)) return false;
  lock.lock();
  worker.is_probing = false;
  // A drive that was dropped during this probe has yet to pass its retest.
  if (is_down || schedule_->state(drive) == DriveState::kOk) NoteProbe(drive, probe, retest_fault);
  work_ended_.notify_all();
  return true;
}

// Wakes one thread for each chunk that may begin: waking more would leave the drives waiting for
// the lock.
void Reader::Dispatch() {
  const double now_s = clock_.seconds();
  for (size_t index = 0; index < drives_.size(); ++index) {
    Drive& drive = drives_[index];
    while (drive.handed_over.size() < drive.idle_threads) {
      std::optional<Chunk> chunk = schedule_->Take(index, now_s);
      if (!chunk) break;
      drive.handed_over.push_back(std::move(*chunk));
      drive.wake.notify_one();
    }
  }
}

void Reader::Deliver(const Chunk& chunk, double begun_s, Lock& lock) {
  Request& request = *chunk.request;
  fault_log_->NoteSuccess(chunk);
  Drive& drive = drives_[chunk.replica().drive];
  drive.bytes += chunk.bytes;
  if (schedule_->state(chunk.replica().drive) > DriveState::kFailing) drive.is_state_suspect = true;
  if (request.in_demand_since_s) {
    // What a prefetch had read before it was promoted would inflate the rate.
    const double now_s = clock_.seconds();
    const double since_s = *request.in_demand_since_s;
    const double share = since_s <= begun_s ? 1 : (now_s - since_s) / (now_s - begun_s);
    demand_.bytes += static_cast<uint64_t>(share * chunk.bytes);
  }
  EndChunks(request, 1, lock);
}

void Reader::Recover(Chunk chunk, ReadFault fault, Lock& lock) {
  const bool was_read = chunk.replica().IsWorthTrying();
  chunk.replica().RecordFault(fault);
  if (was_read) NoteFault(chunk);
  Request& request = *chunk.request;
  if (request.error) return EndChunks(request, 1, lock);
  if (chunk.IsWorthTrying()) {
    chunk.urgency = request.urgency;
    return schedule_->Retry(std::move(chunk), clock_.seconds());
  }
  request.error = std::make_exception_ptr(fault_log_->Explain(chunk));
  EndChunks(request, 1 + schedule_->Withdraw(chunk.request, request.urgency).size(), lock);
}

void Reader::AddToDemand(Request& request) {
  request.in_demand_since_s = clock_.seconds();
  if (requests_in_demand_++ == 0) demand_since_s_ = *request.in_demand_since_s;
}

void Reader::EndAsCancelled(Request& request, size_t count, Lock& lock) {
  if (!request.error)
    request.error = std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled"));
  EndChunks(request, count, lock);
}

void Reader::EndChunks(Request& request, size_t count, Lock& lock) {
  request.open_chunks -= count;
  if (request.open_chunks > 0) return;
  if (request.in_demand_since_s && --requests_in_demand_ == 0) {
    demand_.seconds += clock_.seconds() - demand_since_s_;
  }
  Dispatch();  // The callback may take a while, and no drive should wait for it.
  lock.unlock();
  std::exchange(request.done, nullptr)(request.error);
  lock.lock();
  if (--open_requests_ == 0) work_ended_.notify_all();
}

}  // namespace deltafin::io
