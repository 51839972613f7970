#pragma once

#include <cstdint>
#include <mutex>
#include <span>

#include "compute/gpu/batches.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/vulkan/command_stream.h"
#include "compute/gpu/vulkan/pipelines.h"

namespace deltafin::vulkan {

// Runs kernels one after another, in batches that it starts by itself. Any thread may call it.
class KernelQueue {
 public:
  explicit KernelQueue(Pipelines& pipelines);

  LogicalDevice& device() const { return pipelines_.device(); }

  void Dispatch(gpu::Kernel kernel, const gpu::Grid& grid, std::span<const std::byte> arguments);
  // Starts all queued kernels, and returns what to Wait for.
  uint64_t Submit();
  // Afterwards the host sees what the kernels wrote.
  void Wait(uint64_t batch) { stream_.Wait(batch); }
  // Runs and waits for all queued kernels. A failure is left for the next call to report.
  void Drain() noexcept;

 private:
  uint64_t SubmitLocked();

  Pipelines& pipelines_;
  std::mutex mutex_;  // Guards all below, except for waits.
  CommandStream stream_;
  gpu::BatchGauge gauge_;
};

}  // namespace deltafin::vulkan
