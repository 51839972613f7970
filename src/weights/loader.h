#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/threads/thread_pool.h"
#include "base/threads/work_queue.h"
#include "compute/backend.h"
#include "format/catalog.h"
#include "io/reader/reader.h"
#include "weights/tiers.h"

namespace deltafin {

// Another encoding for a single matrix, and where it goes.
struct Recoding {
  WeightLayout layout;
  std::byte* host = nullptr;
  std::byte* device = nullptr;
};

struct Destination {
  std::byte* host = nullptr;
  bool host_is_filled = false;        // Then nothing is read.
  std::byte* device = nullptr;        // Null if the back end works in host memory.
  std::shared_ptr<Fence> free_after;  // The last use of what the back end's memory held before.
  // If set, this is uploaded instead, unless its escapes overflow.
  std::optional<Recoding> recoding;
};

// Brings weights from the drives, through host memory, to the back end, in the background. One
// thread calls it.
class Loader {
 public:
  struct Transfer;
  using Ticket = std::shared_ptr<Transfer>;

  Loader(io::Reader& reader, Backend& backend) : reader_(reader), backend_(backend) {}

  // The memory stays alive until the transfer has ended. The ticket must be waited for.
  Ticket Start(StoredWeights weights, Destination to, io::Urgency urgency);

  // Asks a transfer to end early, as a failure.
  void Cancel(const Ticket& ticket);
  // Makes what is left of a transfer needed.
  void Promote(const Ticket& ticket);
  bool HasEnded(const Ticket& ticket) const;
  // Null on success.
  std::exception_ptr Wait(const Ticket& ticket);
  // After a success: the number of escapes, if they were too many for the recoding.
  static std::optional<size_t> Overflow(const Ticket& ticket);

  // To wait for any of several: note the count, look at each, and then wait for it to pass.
  uint64_t ended_count() const;
  // The wait is charged to the drives until all that is `wanted` has been read.
  void WaitUntilMoreEnd(uint64_t count, std::span<const Ticket> wanted);

  uint64_t uploaded_bytes() const { return uploaded_bytes_; }

 private:
  void WaitUntil(const std::function<bool()>& is_over, std::span<const Ticket> wanted);
  void StartRead(const Ticket& ticket);
  void AfterRead(const Ticket& ticket, std::exception_ptr error);
  void ExpandScales(const StoredWeights& weights, std::byte* host);
  void RecodeAndUpload(const Ticket& ticket);
  void Upload(const Ticket& ticket);
  void End(Transfer& transfer, std::exception_ptr error);

  io::Reader& reader_;
  Backend& backend_;
  mutable std::mutex mutex_;
  std::condition_variable progressed_;
  uint64_t ended_count_ = 0;
  std::atomic<uint64_t> uploaded_bytes_ = 0;
  // A few copies serve all reading threads in turn: expanding takes a small part of their time.
  struct ScalesCopy {
    std::mutex mutex;
    std::vector<std::byte> bytes;
  };
  std::array<ScalesCopy, 4> packed_scales_;
  std::atomic<size_t> expansions_ = 0;
  // These wait for fences, and upload. Each urgency has its own, so that an expert never queues
  // behind the spine's read-ahead.
  std::array<WorkQueue, io::kUrgencies> queues_;
  std::optional<ThreadPool> recoding_threads_;  // The queue's own, started when first needed.
  WorkQueue recodings_;
};

}  // namespace deltafin
