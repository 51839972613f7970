#include "compute/gpu/vulkan/command_stream.h"

#include <utility>

#include "base/stopwatch.h"

namespace deltafin::vulkan {

CommandStream::CommandStream(LogicalDevice& device, Queue& queue)
    : device_(device), queue_(queue), timeline_(device.handle()), pool_(device.handle()) {
  device.RequireNotLost();
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                          .pNext = &type};
  Check(timeline_.Create(Vk().CreateSemaphore, &timeline), "creating a queue");
  const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        .queueFamilyIndex = queue.family};
  Check(pool_.Create(Vk().CreateCommandPool, &pool), "creating a queue");
}

VkCommandBuffer CommandStream::Record() {
  RequireSound();
  if (is_recording()) return open_;
  VkCommandBuffer commands = TakeCommandBuffer();
  const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  Check(Vk().BeginCommandBuffer(commands, &info), "queueing work");
  open_ = commands;
  return open_;
}

uint64_t CommandStream::Submit() {
  RequireSound();
  if (!is_recording()) return submitted_;
  VkCommandBuffer commands = std::exchange(open_, VK_NULL_HANDLE);
  Check(Vk().EndCommandBuffer(commands), "queueing work");

  const uint64_t batch = submitted_ + 1;
  VkSemaphore timeline = timeline_.get();
  const VkTimelineSemaphoreSubmitInfo signal = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &batch};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &signal,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &timeline};
  {
    const std::scoped_lock lock(queue_.mutex);
    Check(Vk().QueueSubmit(queue_.handle, 1, &info, VK_NULL_HANDLE), "starting work");
  }
  submitted_ = batch;
  started_.push_back({commands, batch});
  return batch;
}

void CommandStream::Wait(uint64_t batch) {
  // Waking from sleep takes about this long, so a shorter wait is not worth sleeping for.
  constexpr double kPollSeconds = 100e-6;
  RequireSound();
  if (finished_ >= batch) return;
  const Stopwatch stopwatch;
  while (Poll() < batch) {
    if (stopwatch.seconds() < kPollSeconds) continue;
    if (const VkResult result = Sleep(batch); result != VK_TIMEOUT) Check(result, "running");
    RequireSound();
  }
}

void CommandStream::Drain() noexcept {
  open_ = VK_NULL_HANDLE;
  while (finished_ < submitted_ && Sleep(submitted_) == VK_TIMEOUT && !device_.is_lost()) {
  }
}

VkCommandBuffer CommandStream::TakeCommandBuffer() {
  constexpr size_t kMostBatches = 64;
  if (started_.size() == kMostBatches) Wait(started_.front().batch);
  VkCommandBuffer commands = VK_NULL_HANDLE;
  if (!started_.empty() && started_.front().batch <= finished_) {
    commands = started_.front().commands;
    started_.pop_front();
    return commands;
  }
  const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool_.get(),
                                            .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                            .commandBufferCount = 1};
  Check(Vk().AllocateCommandBuffers(device_.handle(), &info, &commands), "queueing work");
  return commands;
}

uint64_t CommandStream::Poll() {
  uint64_t batch = 0;
  Check(Vk().GetSemaphoreCounterValue(device_.handle(), timeline_.get(), &batch), "running");
  // A driver may release the waiters of a lost device by raising every timeline to its end. The
  // batch after `submitted_` can finish before Submit has counted it.
  if (batch > submitted_ + 1) Check(VK_ERROR_DEVICE_LOST, "running");
  finished_ = batch;  // A race between threads can only leave it too low.
  return batch;
}

// It gives up after a while, so that the caller notices a loss that another thread has met.
VkResult CommandStream::Sleep(uint64_t batch) const {
  constexpr uint64_t kTimeoutNs = 1'000'000'000;
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &timeline,
                                    .pValues = &batch};
  return Vk().WaitSemaphores(device_.handle(), &info, kTimeoutNs);
}

void CommandStream::Check(VkResult result, const char* action) {
  if (result != VK_SUCCESS) failure_ = result;
  device_.Check(result, action);
}

void CommandStream::RequireSound() {
  device_.RequireNotLost();
  device_.Check(failure_, "running");
}

}  // namespace deltafin::vulkan
