#include "base/threads/worker_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/system/machine.h"

namespace deltafin {
namespace {

constexpr size_t kMostDefaultWorkers = 8;

size_t CountWorkers(const WorkerOptions& options) {
  const size_t wanted = options.workers.value_or(std::min(UsableCores(), kMostDefaultWorkers));
  return std::clamp<size_t>(AvailableMemoryBytes() / options.bytes_per_worker, 1, wanted);
}

}  // namespace

WorkerPool::WorkerPool(const WorkerOptions& options)
    : pool_(CountWorkers(options), Idling::kSleep), cancellation_(options.cancellation) {}

void WorkerPool::ForEach(size_t count, const std::function<void(size_t)>& task) {
  stop_ = std::make_unique<Cancellation>(cancellation_);
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  pool_.ParallelFor(count, [&](size_t index) {
    if (has_failed) return;
    try {
      stop_->ThrowIfRequested();
      task(index);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
      stop_->Request();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

std::function<void(uint64_t bytes)> ByteProgress::AddUnless(const Cancellation& stop) {
  return [this, &stop](uint64_t bytes) {
    stop.ThrowIfRequested();
    Add(bytes);
  };
}

void ByteProgress::Add(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  done_bytes_ += bytes;
  if (!progress_.IsDue()) return;
  const auto done = static_cast<double>(done_bytes_);
  const auto rate = static_cast<size_t>(done / std::max(elapsed_.seconds(), 1.0));
  progress_.Update(done / std::max({static_cast<double>(total_bytes_), done, 1.0}),
                   fmt::format("{} of {} at {}/s", FormatBytes(done_bytes_),
                               FormatBytes(total_bytes_), FormatBytes(rate)));
}

}  // namespace deltafin
