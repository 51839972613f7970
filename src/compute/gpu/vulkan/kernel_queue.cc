#include "compute/gpu/vulkan/kernel_queue.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace deltafin::vulkan {
namespace {

// Makes `stage` wait for all earlier kernels of the queue, and see what they wrote.
void AwaitKernels(VkCommandBuffer commands, VkPipelineStageFlags stage, VkAccessFlags access) {
  const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                   .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                   .dstAccessMask = access};
  Vk().CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stage, 0, 1, &barrier, 0,
                          nullptr, 0, nullptr);
}

}  // namespace

KernelQueue::KernelQueue(Pipelines& pipelines)
    : pipelines_(pipelines),
      stream_(device(), device().kernel_queue()),
      gauge_(device().adapter().kind == Adapter::Kind::kDiscrete) {}

void KernelQueue::Dispatch(gpu::Kernel kernel, const gpu::Grid& grid,
                           std::span<const std::byte> arguments) {
  DELTAFIN_ASSERT(std::max({grid.x, grid.y, grid.z}) <= gpu::kMostGroups);
  DELTAFIN_ASSERT(arguments.size() <= gpu::kMostArgumentBytes);
  std::array<std::byte, gpu::kMostArgumentBytes> padded = {};
  std::ranges::copy(arguments, padded.begin());
  VkPipeline pipeline = pipelines_.Get(kernel);

  const std::scoped_lock lock(mutex_);
  // Finished uploads and the host's writes need no barrier: submitting a batch makes them visible.
  VkCommandBuffer commands = stream_.Record();
  AwaitKernels(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  Vk().CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  Vk().CmdPushConstants(commands, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        padded.size(), padded.data());
  Vk().CmdDispatch(commands, grid.x, grid.y, grid.z);
  if (gauge_.IsDueAfter(grid, [this] { return stream_.CountUnfinished(); })) SubmitLocked();
}

uint64_t KernelQueue::Submit() {
  const std::scoped_lock lock(mutex_);
  return SubmitLocked();
}

void KernelQueue::Drain() noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    stream_.Wait(SubmitLocked());
  } catch (...) {
    stream_.Drain();  // The stream keeps the failure.
  }
}

uint64_t KernelQueue::SubmitLocked() {
  if (!stream_.is_recording()) return stream_.Submit();
  AwaitKernels(stream_.Record(), VK_PIPELINE_STAGE_HOST_BIT,
               VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  const uint64_t batch = stream_.Submit();
  gauge_.Restart();
  return batch;
}

}  // namespace deltafin::vulkan
