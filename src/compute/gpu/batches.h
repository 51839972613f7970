#pragma once

// For hosts that record kernels, and start them in batches.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/stopwatch.h"
#include "compute/gpu/gpu.h"

namespace deltafin::gpu {

// Tells a host when to start the kernels that it has recorded.
class BatchGauge {
 public:
  explicit BatchGauge(bool is_discrete_card) : most_groups_(is_discrete_card ? 32768 : 4096) {}

  // Counts one dispatch. `count_unfinished` gives the batches that the GPU has yet to finish.
  template <typename Count>
  bool IsDueAfter(const Grid& grid, const Count& count_unfinished) {
    // A driver's watchdog times whole batches, and may allow only a second.
    constexpr size_t kMostDispatches = 32;
    groups_ += grid.x * grid.y * grid.z;
    if (++dispatches_ >= kMostDispatches || groups_ >= most_groups_) return true;

    // The GPU should have a batch waiting behind the one that it runs. Submitting takes as long as
    // recording many kernels, so a burst of them is left to gather.
    constexpr double kGatherSeconds = 20e-6;
    if (since_look_.seconds() < kGatherSeconds) return false;
    since_look_.Restart();
    return count_unfinished() < 2;
  }

  // Call it once the batch has been submitted.
  void Restart() {
    dispatches_ = groups_ = 0;
    since_look_.Restart();
  }

 private:
  size_t most_groups_;
  size_t dispatches_ = 0;
  size_t groups_ = 0;
  Stopwatch since_look_;  // At how much the GPU has left to do.
};

// A point in a host's queue of numbered batches.
template <typename Queue>
class BatchFence final : public Fence {
 public:
  // Starts all that the queue has recorded.
  explicit BatchFence(std::shared_ptr<Queue> queue)
      : queue_(std::move(queue)), batch_(queue_->Submit()) {}
  void Wait() override { queue_->Wait(batch_); }

 private:
  std::shared_ptr<Queue> queue_;
  uint64_t batch_;
};

}  // namespace deltafin::gpu
