#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "compute/gpu/vulkan/logical_device.h"
#include "compute/gpu/vulkan/owned.h"

namespace deltafin::vulkan {

// Batches of commands for one queue, numbered from 1. One thread at a time records and submits,
// and any thread may wait.
class CommandStream {
 public:
  CommandStream(LogicalDevice& device, Queue& queue);
  ~CommandStream() { Drain(); }

  // The open batch, which this begins if there is none. It waits if very many are unfinished.
  VkCommandBuffer Record();
  bool is_recording() const { return open_ != VK_NULL_HANDLE; }
  // Starts the open batch, if there is one, and returns the number of the last that was started.
  uint64_t Submit();

  uint64_t CountUnfinished() { return submitted_ - Poll(); }
  // Polls for a moment, and then sleeps.
  void Wait(uint64_t batch);
  // Discards the open batch and waits for the others. Meant for clean-up: a failure is left for
  // the next call to report.
  void Drain() noexcept;

 private:
  struct Started {
    VkCommandBuffer commands;
    uint64_t batch;
  };

  VkCommandBuffer TakeCommandBuffer();
  // The number of the last batch that has finished.
  uint64_t Poll();
  VkResult Sleep(uint64_t batch) const;
  void Check(VkResult result, const char* action);
  void RequireSound();

  LogicalDevice& device_;
  Queue& queue_;
  Owned<VkSemaphore, &Api::DestroySemaphore> timeline_;
  Owned<VkCommandPool, &Api::DestroyCommandPool> pool_;
  VkCommandBuffer open_ = VK_NULL_HANDLE;
  std::deque<Started> started_;  // Oldest first.
  std::atomic<uint64_t> submitted_ = 0;
  std::atomic<uint64_t> finished_ = 0;  // As last seen.
  // After a failure commands may be missing, so all later calls report it.
  std::atomic<VkResult> failure_ = VK_SUCCESS;
};

}  // namespace deltafin::vulkan
