#include "compute/gpu/vulkan/logical_device.h"

#include <algorithm>
#include <map>

#include "base/fail.h"

namespace deltafin::vulkan {
namespace {

// With two, an expert need not queue behind a piece of the spine.
constexpr uint32_t kMostUploadQueues = 2;
constexpr std::array<float, 1 + kMostUploadQueues> kPriorities = {1, 1, 1};

VkDeviceQueueCreateInfo AskForQueues(const Adapter& adapter, uint32_t family, uint32_t most) {
  return {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
          .queueFamilyIndex = family,
          .queueCount = std::min(most, adapter.families[family].queueCount),
          .pQueuePriorities = kPriorities.data()};
}

// The kernels' queue comes first. Uploads get the copy engines, or else more of the same family.
std::vector<VkDeviceQueueCreateInfo> ChooseQueues(const Adapter& adapter) {
  constexpr VkQueueFlags kIrrelevant = VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
  for (uint32_t family = 0; family < adapter.families.size(); ++family) {
    if ((adapter.families[family].queueFlags & ~kIrrelevant) != VK_QUEUE_TRANSFER_BIT) continue;
    return {AskForQueues(adapter, adapter.kernel_family, 1),
            AskForQueues(adapter, family, kMostUploadQueues)};
  }
  return {AskForQueues(adapter, adapter.kernel_family, 1 + kMostUploadQueues)};
}

}  // namespace

LogicalDevice& LogicalDevice::Of(const Adapter& adapter) {
  static std::mutex mutex;
  static auto& devices = *new std::map<const Adapter*, LogicalDevice*>;
  const std::scoped_lock lock(mutex);
  LogicalDevice*& device = devices[&adapter];
  if (device == nullptr) device = new LogicalDevice(adapter);
  return *device;
}

LogicalDevice::LogicalDevice(const Adapter& adapter) : adapter_(adapter) {
  DELTAFIN_ASSERT(!adapter.shortcoming);
  const std::vector<VkDeviceQueueCreateInfo> requests = ChooseQueues(adapter);
  std::vector<const char*> extensions;
  if (adapter.reports_budget) extensions.push_back(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (adapter.imports_well) extensions.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  const VkPhysicalDeviceFeatures features = {
      .shaderFloat64 = adapter.has_doubles ? VK_TRUE : VK_FALSE, .shaderInt64 = VK_TRUE};
  const VkPhysicalDeviceVulkan12Features later_features = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .timelineSemaphore = VK_TRUE,
      .bufferDeviceAddress = VK_TRUE};
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &later_features,
      .queueCreateInfoCount = static_cast<uint32_t>(requests.size()),
      .pQueueCreateInfos = requests.data(),
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data(),
      .pEnabledFeatures = &features};
  Check(Vk().CreateDevice(adapter.handle, &info, nullptr, &handle_), "starting up");

  for (const VkDeviceQueueCreateInfo& request : requests) {
    families_.push_back(request.queueFamilyIndex);
    for (uint32_t index = 0; index < request.queueCount; ++index) {
      Queue& queue = queues_.emplace_back();
      queue.family = request.queueFamilyIndex;
      Vk().GetDeviceQueue(handle_, queue.family, index, &queue.handle);
    }
  }
}

Queue& LogicalDevice::UploadQueue(size_t lane) {
  return queues_.size() == 1 ? queues_.front() : queues_[1 + lane % (queues_.size() - 1)];
}

void LogicalDevice::Check(VkResult result, const char* action) {
  if (result == VK_SUCCESS) return;
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  RequireNotLost();
  Fail(ErrorKind::kDevice,
       "the GPU failed while {}: {}; check it with vulkaninfo, or use --device cpu", action,
       DescribeResult(result));
}

void LogicalDevice::RequireNotLost() const {
  if (!is_lost_) return;
  Fail(ErrorKind::kDevice,
       "the GPU {} was lost: its driver reset it, or it was unplugged; see the system's log, and "
       "start again or use --device cpu",
       adapter_.name);
}

}  // namespace deltafin::vulkan
