#include "io/reader.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"

namespace deltafin {
namespace {

// With kReadsPerDrive this puts two experts in flight, which saturates an NVMe drive. More would
// only keep a needed read waiting behind a read-ahead.
constexpr size_t kChunkBytes = 4 * kMiB;

}  // namespace

struct Reader::Job {
  Urgency urgency = Urgency::kNeeded;
  Callback done;
  size_t open_chunks = 0;
  std::exception_ptr error;
};

struct Reader::Chunk {
  Ticket job;
  Extent from;
  std::byte* into = nullptr;
};

struct Reader::Drive {
  std::deque<Chunk>& queue(Urgency urgency) { return queues[static_cast<size_t>(urgency)]; }
  std::deque<Chunk>* MostUrgent() {
    for (std::deque<Chunk>& candidate : queues) {
      if (!candidate.empty()) return &candidate;
    }
    return nullptr;
  }

  std::array<std::deque<Chunk>, kUrgencies> queues;
  std::condition_variable wake;
  std::vector<std::thread> threads;
  size_t in_flight = 0;
  Stopwatch busy;
  DriveUse use;
};

Reader::Reader(FileTable table, std::unique_ptr<Disk> disk)
    : table_(std::move(table)), disk_(std::move(disk)) {
  for (const std::filesystem::path& path : table_.drives) {
    Drive& drive = *drives_.emplace_back(std::make_unique<Drive>());
    drive.use.path = path.string();
    for (size_t i = 0; i < kReadsPerDrive; ++i) {
      drive.threads.emplace_back([this, &drive] { Serve(drive); });
    }
  }
}

Reader::~Reader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  for (const auto& drive : drives_) {
    drive->wake.notify_all();
    for (std::thread& thread : drive->threads) thread.join();
  }
}

Reader::Ticket Reader::Submit(std::span<const BlockRead> reads, std::byte* image, Urgency urgency,
                              Callback done) {
  DELTAFIN_ASSERT(!reads.empty());
  Ticket job = std::make_shared<Job>(Job{urgency, std::move(done)});
  const std::scoped_lock lock(mutex_);
  if (urgency == Urgency::kNeeded && needed_jobs_++ == 0) needed_since_.Restart();
  for (const BlockRead& read : reads) {
    const Extent& from = read.from;
    Drive& drive = *drives_[table_.files[from.file].drive];
    for (size_t at = 0; at < from.bytes; at += kChunkBytes) {
      const Extent part = {from.file, from.offset + at, std::min(kChunkBytes, from.bytes - at)};
      drive.queue(urgency).push_back({job, part, image + read.image_offset + at});
      ++job->open_chunks;
      drive.wake.notify_one();
    }
  }
  return job;
}

void Reader::Cancel(const Ticket& ticket) {
  std::unique_lock lock(mutex_);
  if (ticket->open_chunks == 0) return;
  size_t dropped = 0;
  for (const auto& drive : drives_) {
    dropped += std::erase_if(drive->queue(ticket->urgency),
                             [&](const Chunk& chunk) { return chunk.job == ticket; });
  }
  if (dropped == 0) return;
  EndChunks(*ticket, dropped, std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled")),
            lock);
}

void Reader::Promote(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  if (ticket->open_chunks == 0 || ticket->urgency == Urgency::kNeeded) return;
  for (const auto& drive : drives_) {
    std::erase_if(drive->queue(ticket->urgency), [&](const Chunk& chunk) {
      if (chunk.job == ticket) drive->queue(Urgency::kNeeded).push_back(chunk);
      return chunk.job == ticket;
    });
  }
  ticket->urgency = Urgency::kNeeded;
  if (needed_jobs_++ == 0) needed_since_.Restart();
}

ReadDemand Reader::Demand() const {
  const std::scoped_lock lock(mutex_);
  return demand_;
}

void Reader::ReadNow(std::span<const BlockRead> reads, std::byte* image) {
  const auto result = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> outcome = result->get_future();
  Submit(reads, image, Urgency::kNeeded,
         [result](const std::exception_ptr& error) { result->set_value(error); });
  if (const std::exception_ptr error = outcome.get()) std::rethrow_exception(error);
}

std::vector<DriveUse> Reader::Use() const {
  const std::scoped_lock lock(mutex_);
  std::vector<DriveUse> uses;
  for (const auto& drive : drives_) {
    uses.push_back(drive->use);
    if (drive->in_flight > 0) uses.back().busy_s += drive->busy.seconds();
  }
  return uses;
}

void Reader::Serve(Drive& drive) {
  std::unique_lock lock(mutex_);
  while (true) {
    drive.wake.wait(lock, [&] { return stopping_ || drive.MostUrgent() != nullptr; });
    std::deque<Chunk>* queue = drive.MostUrgent();
    if (queue == nullptr) return;
    const Chunk chunk = std::move(queue->front());
    queue->pop_front();
    if (drive.in_flight++ == 0) drive.busy.Restart();

    lock.unlock();
    std::exception_ptr error;
    try {
      ReadChunk(chunk);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();

    if (--drive.in_flight == 0) drive.use.busy_s += drive.busy.seconds();
    if (!error) drive.use.bytes += chunk.from.bytes;
    if (!error && chunk.job->urgency == Urgency::kNeeded) demand_.bytes += chunk.from.bytes;
    EndChunks(*chunk.job, 1, error, lock);
  }
}

void Reader::ReadChunk(const Chunk& chunk) const {
  const std::span into(chunk.into, RoundUp(chunk.from.bytes, kBlockBytes));
  const FileTable::Entry& file = table_.files[chunk.from.file];
  for (size_t done = 0; done < chunk.from.bytes;) {
    const uint64_t offset = chunk.from.offset + done;
    const ptrdiff_t got = disk_->ReadSome(chunk.from.file, offset, into.subspan(done));
    if (got == -EINTR) continue;
    if (got < 0) {
      Fail(ErrorKind::kIo, "cannot read {} at byte {}: {}; check the drive that holds {}",
           file.path.string(), offset, DescribeErrno(-got), table_.drives[file.drive].string());
    }
    if (got == 0) {
      Fail(ErrorKind::kCorrupt,
           "{} ends before byte {}, so it was cut short while in use; download it again",
           file.path.string(), offset);
    }
    done += got;
  }
}

void Reader::EndChunks(Job& job, size_t count, const std::exception_ptr& error,
                       std::unique_lock<std::mutex>& lock) {
  if (!job.error) job.error = error;
  job.open_chunks -= count;
  if (job.open_chunks > 0) return;
  if (job.urgency == Urgency::kNeeded && --needed_jobs_ == 0)
    demand_.seconds += needed_since_.seconds();
  const Callback done = std::exchange(job.done, nullptr);
  lock.unlock();
  done(job.error);
  lock.lock();
}

}  // namespace deltafin
