#include "io/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include "base/activity.h"
#include "base/error.h"
#include "base/timeline.h"
#include "io/fault_log.h"
#include "io/piece.h"
#include "io/schedule.h"

namespace deltafin {

struct Reader::Job {
  Urgency urgency = Urgency::kNeeded;
  Callback done;
  size_t open_pieces = 0;
  std::optional<double> in_demand_since_s;
  std::exception_ptr error;
};

struct Reader::Drive {
  std::vector<std::thread> threads;
  size_t idle_threads = 0;
  std::deque<Piece> handed_over;  // One for each idle thread that has been woken.
  std::condition_variable wake;
  uint64_t bytes = 0;
};

Reader::Reader(FileTable table, std::unique_ptr<Disk> disk)
    : table_(std::move(table)),
      disk_(std::move(disk)),
      schedule_(std::make_unique<Schedule>(table_.drives.size())),
      fault_log_(std::make_unique<FaultLog>(table_)),
      drives_(table_.drives.size()) {
  for (size_t drive = 0; drive < drives_.size(); ++drive) {
    for (size_t i = 0; i < kReadsPerDrive; ++i) {
      drives_[drive].threads.emplace_back([this, drive] { Serve(drive); });
    }
  }
}

Reader::~Reader() {
  {
    Lock lock(mutex_);
    no_job_is_open_.wait(lock, [&] { return open_jobs_ == 0; });
    stopping_ = true;
  }
  for (Drive& drive : drives_) {
    drive.wake.notify_all();
    for (std::thread& thread : drive.threads) thread.join();
  }
}

Reader::Ticket Reader::Submit(std::span<const BlockRead> reads, std::byte* image, Urgency urgency,
                              Callback done) {
  std::vector<Piece> pieces = CutIntoPieces(reads, image, table_);
  DELTAFIN_ASSERT(!pieces.empty());
  Ticket job = std::make_shared<Job>(Job{urgency, std::move(done), pieces.size()});
  for (Piece& piece : pieces) {
    piece.job = job;
    piece.urgency = urgency;
  }
  const Lock lock(mutex_);
  ++open_jobs_;
  if (urgency == Urgency::kNeeded) AddToDemand(*job);
  schedule_->Add(std::move(pieces), clock_.seconds());
  Dispatch();
  return job;
}

void Reader::Cancel(const Ticket& ticket) {
  Lock lock(mutex_);
  if (ticket->open_pieces == 0) return;
  const size_t dropped = schedule_->Withdraw(ticket, ticket->urgency).size();
  if (dropped == 0) return;
  ticket->error = std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled"));
  EndPieces(*ticket, dropped, lock);
}

void Reader::Promote(const Ticket& ticket) {
  const Lock lock(mutex_);
  if (ticket->open_pieces == 0 || ticket->urgency == Urgency::kNeeded) return;
  std::vector<Piece> pieces = schedule_->Withdraw(ticket, ticket->urgency);
  for (Piece& piece : pieces) piece.urgency = Urgency::kNeeded;
  if (ticket->urgency == Urgency::kGuess) AddToDemand(*ticket);
  ticket->urgency = Urgency::kNeeded;
  schedule_->Add(std::move(pieces), clock_.seconds());
  Dispatch();
}

Reader::Started Reader::Start(std::span<const BlockRead> reads, std::byte* image, Urgency urgency) {
  const auto result = std::make_shared<std::promise<void>>();
  std::future<void> outcome = result->get_future();
  Ticket ticket = Submit(reads, image, urgency, [result](const std::exception_ptr& error) {
    error ? result->set_exception(error) : result->set_value();
  });
  return {std::move(ticket), std::move(outcome)};
}

void Reader::ReadNow(std::span<const BlockRead> reads, std::byte* image) {
  const Doing waiting(Activity::kAwaitingDrives);
  Start(reads, image, Urgency::kNeeded).outcome.get();
}

std::vector<DriveUse> Reader::Use() const {
  const Lock lock(mutex_);
  std::vector<DriveUse> uses;
  uses.reserve(drives_.size());
  for (size_t drive = 0; drive < drives_.size(); ++drive) {
    uses.push_back({.path = table_.drives[drive].string(),
                    .bytes = drives_[drive].bytes,
                    .busy_s = schedule_->rate(drive).BusySeconds(clock_.seconds()),
                    .faults = fault_log_->fault_count(drive),
                    .is_dropped = schedule_->IsDropped(drive)});
  }
  return uses;
}

ReadDemand Reader::Demand() const {
  const Lock lock(mutex_);
  ReadDemand demand = demand_;
  if (jobs_in_demand_ > 0) demand.seconds += clock_.seconds() - demand_since_s_;
  return demand;
}

void Reader::Serve(size_t drive) {
  const std::string track = fmt::format("drive {}", drive + 1);
  Lock lock(mutex_);
  while (std::optional<Piece> piece = AwaitPiece(drive, lock)) {
    lock.unlock();
    const double begun_s = clock_.seconds();
    const std::optional<ReadFault> fault = [&] {
      const Span span(track, NameOf(piece->urgency));
      return ReadPiece(*piece, *disk_);
    }();
    lock.lock();
    schedule_->Land(*piece, clock_.seconds());
    if (fault) {
      Recover(std::move(*piece), *fault, lock);
    } else {
      Deliver(*piece, begun_s, lock);
    }
  }
}

// Empty when the reader stops.
std::optional<Piece> Reader::AwaitPiece(size_t drive, Lock& lock) {
  // This thread is awake already, so it has the first pick.
  std::optional<Piece> piece = schedule_->Take(drive, clock_.seconds());
  Dispatch();
  if (piece) return piece;

  Drive& own = drives_[drive];
  ++own.idle_threads;
  own.wake.wait(lock, [&] { return stopping_ || !own.handed_over.empty(); });
  --own.idle_threads;
  if (own.handed_over.empty()) return std::nullopt;
  piece = std::move(own.handed_over.front());
  own.handed_over.pop_front();
  return piece;
}

// Wakes one thread for each piece that may begin: waking more would leave the drives waiting for
// the lock.
void Reader::Dispatch() {
  const double now_s = clock_.seconds();
  for (size_t index = 0; index < drives_.size(); ++index) {
    Drive& drive = drives_[index];
    while (drive.handed_over.size() < drive.idle_threads) {
      std::optional<Piece> piece = schedule_->Take(index, now_s);
      if (!piece) break;
      drive.handed_over.push_back(std::move(*piece));
      drive.wake.notify_one();
    }
  }
}

void Reader::Deliver(const Piece& piece, double begun_s, Lock& lock) {
  Job& job = *piece.job;
  fault_log_->NoteSuccess(piece);
  drives_[piece.place().drive].bytes += piece.bytes;
  if (job.in_demand_since_s) {
    // What a guess had read before it was promoted would flatter the rate.
    const double now_s = clock_.seconds();
    const double since_s = *job.in_demand_since_s;
    const double share = since_s <= begun_s ? 1 : (now_s - since_s) / (now_s - begun_s);
    demand_.bytes += static_cast<uint64_t>(share * piece.bytes);
  }
  EndPieces(job, 1, lock);
}

void Reader::Recover(Piece piece, ReadFault fault, Lock& lock) {
  piece.place().Blame(fault);
  if (fault_log_->NoteFault(piece)) schedule_->Drop(piece.place().drive, clock_.seconds());
  Job& job = *piece.job;
  if (job.error) return EndPieces(job, 1, lock);
  if (piece.IsWorthTrying()) {
    piece.urgency = job.urgency;
    return schedule_->Retry(std::move(piece), clock_.seconds());
  }
  job.error = std::make_exception_ptr(fault_log_->Explain(piece));
  EndPieces(job, 1 + schedule_->Withdraw(piece.job, job.urgency).size(), lock);
}

void Reader::AddToDemand(Job& job) {
  job.in_demand_since_s = clock_.seconds();
  if (jobs_in_demand_++ == 0) demand_since_s_ = *job.in_demand_since_s;
}

void Reader::EndPieces(Job& job, size_t count, Lock& lock) {
  job.open_pieces -= count;
  if (job.open_pieces > 0) return;
  if (job.in_demand_since_s && --jobs_in_demand_ == 0) {
    demand_.seconds += clock_.seconds() - demand_since_s_;
  }
  Dispatch();  // The callback may take a while, and no drive should wait for it.
  lock.unlock();
  std::exchange(job.done, nullptr)(job.error);
  lock.lock();
  if (--open_jobs_ == 0) no_job_is_open_.notify_all();
}

}  // namespace deltafin
