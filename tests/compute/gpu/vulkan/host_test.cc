#include <gmock/gmock.h>

#include "base/sizes.h"
#include "compute/gpu/card.h"
#include "compute/gpu/vulkan/vulkan_gpu.h"

namespace deltafin::vulkan {
namespace {

TEST(VulkanHost, PassesTheSelfTest) {
  const Device device = Device::Parse("vulkan");
  EXPECT_EQ(RunSelfTest(device), std::nullopt);
  EXPECT_THAT(MakeBackend(device, {.widest_row = 32})->Describe(),
              testing::StartsWith("vulkan (" + ListGpus(*device.driver).front().name));
}

TEST(VulkanHost, BuffersAndFencesOutliveTheirBackEnd) {
  for (const TestBackend& form : TestBackends()) {
    const BackendOptions options = {.widest_row = 32};
    std::unique_ptr<Backend> backend = form.make(options);
    const Buffer buffer = backend->pool().Allocate(kMiB, "a buffer");
    backend->Zero(AllOf(buffer));
    const std::shared_ptr<Fence> fence = backend->Submit();
    backend->Zero(AllOf(buffer));
    backend.reset();
    EXPECT_NO_THROW(fence->Wait());
  }
}

TEST(VulkanHost, BackEndsLeaveNoMemoryBehind) {
  LogicalDevice& device = LogicalDevice::Of(ListAdapters().front());
  for (const TestBackend& form : TestBackends()) form.make({.widest_row = 32});
  for (uint32_t heap = 0; heap < device.adapter().memory.memoryHeapCount; ++heap)
    EXPECT_EQ(device.held_bytes(heap), 0);
}

}  // namespace
}  // namespace deltafin::vulkan
