#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "compute/gpu/vulkan/adapter.h"

namespace deltafin::vulkan {

struct Queue {
  VkQueue handle = VK_NULL_HANDLE;
  uint32_t family = 0;
  std::mutex mutex;  // Held while submitting.
};

// An opened GPU, which all of the process's back ends on it share. Like the instance, it is never
// destroyed. Any thread may call it.
class LogicalDevice {
 public:
  // Opens the adapter on the first call. It must have no shortcoming.
  static LogicalDevice& Of(const Adapter& adapter);

  const Adapter& adapter() const { return adapter_; }
  VkDevice handle() const { return handle_; }

  Queue& kernel_queue() { return queues_.front(); }
  // Lanes take turns among the queues that can copy beside the kernels, if there are any.
  Queue& UploadQueue(size_t lane);
  // The families of all queues, each once.
  std::span<const uint32_t> families() const { return families_; }

  // The bytes that this process's Blocks hold in a heap.
  std::atomic<size_t>& held_bytes(uint32_t heap) { return held_bytes_[heap]; }

  // Throws kDevice unless `result` is success. `action` completes "the GPU failed while ...".
  void Check(VkResult result, const char* action);
  // Throws kDevice if any call has reported the device lost.
  void RequireNotLost() const;
  bool is_lost() const { return is_lost_; }

 private:
  explicit LogicalDevice(const Adapter& adapter);

  const Adapter& adapter_;
  VkDevice handle_ = VK_NULL_HANDLE;
  std::deque<Queue> queues_;
  std::vector<uint32_t> families_;
  std::array<std::atomic<size_t>, VK_MAX_MEMORY_HEAPS> held_bytes_ = {};
  std::atomic<bool> is_lost_ = false;
};

}  // namespace deltafin::vulkan
