#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "compute/gpu/batches.h"
#include "compute/gpu/metal/pipelines.h"

namespace deltafin::metal {

// Runs kernels one after another, in command buffers that it starts by itself. After one has
// failed, every call but Drain throws kDevice. Any thread may Wait; one makes the other calls.
class KernelQueue {
 public:
  explicit KernelQueue(std::shared_ptr<const Pipelines> pipelines);
  KernelQueue(const KernelQueue&) = delete;
  KernelQueue& operator=(const KernelQueue&) = delete;
  ~KernelQueue() { Drain(); }

  const Adapter& adapter() const { return pipelines_->adapter(); }
  Build build() const { return pipelines_->build(); }
  mtl::CommandQueue* handle() const { return queue_; }

  void Dispatch(gpu::Kernel kernel, const gpu::Grid& grid, std::span<const std::byte> arguments);
  // Starts all queued kernels, and returns what to Wait for.
  uint64_t Submit();
  // Afterwards the host sees what the kernels wrote.
  void Wait(uint64_t batch);
  // Runs and waits for all queued kernels. A failure is left for the next call to report.
  void Drain() noexcept;

 private:
  struct Batch {
    uint64_t number = 0;  // From 1. The event takes this value at the batch's end.
    mtl::Owned<mtl::CommandBuffer> commands;
    mtl::Owned<mtl::Fence> starts_after;
    mtl::Owned<mtl::Fence> ends_with;
  };

  void OpenBatch();
  void CloseBatch();
  // Waits for the running batches up to that one, and for all of them once one has failed.
  void Retire(uint64_t last);
  // False if the batch is still not over when our patience is.
  bool AwaitEnd(const Batch& batch);
  // Throws, and lets nothing follow the operation that is now half queued.
  void Break(std::string reason);
  bool HasFailed();
  void ThrowIfFailed();

  std::shared_ptr<const Pipelines> pipelines_;
  mtl::Owned<mtl::CommandQueue> queue_;
  mtl::Owned<mtl::SharedEvent> event_;

  Batch latest_;                                    // The open batch, or else the last.
  mtl::Owned<mtl::ComputeCommandEncoder> encoder_;  // Null unless a batch is open.
  gpu::BatchGauge gauge_{false};

  std::mutex mutex_;  // Guards the two below.
  std::deque<Batch> running_;
  std::optional<std::string> failure_;
};

}  // namespace deltafin::metal
