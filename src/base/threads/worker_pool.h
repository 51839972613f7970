#pragma once

// Long jobs over many items: their threads, and their progress.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/cancellation.h"
#include "base/console.h"
#include "base/threads/thread_pool.h"

namespace deltafin {

struct WorkerOptions {
  std::optional<size_t> workers;  // The default is the cores, up to 8.
  const Cancellation* cancellation = nullptr;
  // The default suits a piece of spine and its packed form.
  size_t bytes_per_worker = 384 * kMiB;
};

class WorkerPool {
 public:
  // It has fewer workers than asked if the memory would not hold their items.
  explicit WorkerPool(const WorkerOptions& options);

  size_t workers() const { return pool_.threads(); }

  // Calls task(index) for each index below `count`. After a failure or a cancellation no more tasks
  // start, and it is thrown when the others have ended.
  void ForEach(size_t count, const std::function<void(size_t)>& task);
  // For a task that waits: it is requested when the others should end.
  const Cancellation& stop() const { return *stop_; }

 private:
  ThreadPool pool_;
  const Cancellation* cancellation_;
  std::unique_ptr<Cancellation> stop_;
};

// Shows the bytes done, the rate and the time left. Any thread may call it.
class ByteProgress {
 public:
  ByteProgress(std::string job, uint64_t total_bytes)
      : progress_(std::move(job)), total_bytes_(total_bytes) {}

  void Add(uint64_t bytes);

 private:
  std::mutex mutex_;
  Progress progress_;
  Stopwatch elapsed_;
  uint64_t total_bytes_;
  uint64_t done_bytes_ = 0;
};

}  // namespace deltafin
