#pragma once

// Threads and progress reports for long work over many items, such as writing a store.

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
  // The memory that one task needs. The default suits a slice of the spine and its packed form.
  size_t bytes_per_worker = 384 * kMiB;
};

// A thread pool for long tasks that may throw or be cancelled. One thread makes the calls.
class WorkerPool {
 public:
  // Starts fewer workers than asked if the available memory would not hold their tasks.
  explicit WorkerPool(const WorkerOptions& options);

  size_t workers() const { return pool_.threads(); }

  // Calls task(index) for each index below `count`. After a failure or a cancellation no more tasks
  // start, and the first error is thrown once the running ones have ended.
  void ForEach(size_t count, const std::function<void(size_t)>& task);
  // Is requested after a failure or a cancellation, so that a waiting task can give up. Only tasks
  // may call this.
  const Cancellation& stop() const { return *stop_; }

 private:
  ThreadPool pool_;
  const Cancellation* cancellation_;
  std::unique_ptr<Cancellation> stop_;
};

// Shows the bytes done, the rate and the time left. Any thread may call it.
class ByteProgress {
 public:
  ByteProgress(std::string task, uint64_t total_bytes)
      : progress_(std::move(task)), total_bytes_(total_bytes) {}

  void Add(uint64_t bytes);
  // Returns a callback that adds bytes, or throws kCancelled once `stop` is requested.
  std::function<void(uint64_t bytes)> AddUnless(const Cancellation& stop);

 private:
  std::mutex mutex_;
  Progress progress_;
  Stopwatch elapsed_;
  uint64_t total_bytes_;
  uint64_t done_bytes_ = 0;
};

}  // namespace deltafin
