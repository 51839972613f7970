#include "compute/gpu/vulkan/adapter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/sizes.h"

namespace deltafin::vulkan {
namespace {

Adapter::Kind KindOf(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return Adapter::Kind::kDiscrete;
  // The memory of a virtual or unknown GPU may be this machine's RAM.
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? Adapter::Kind::kSoftware
                                             : Adapter::Kind::kIntegrated;
}

// A family that cannot draw is preferred, since long kernels there do not hold up a desktop.
std::optional<uint32_t> FindKernelFamily(const std::vector<VkQueueFamilyProperties>& families) {
  std::optional<uint32_t> found;
  for (uint32_t family = 0; family < families.size(); ++family) {
    const VkQueueFlags flags = families[family].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return family;
    if (!found) found = family;
  }
  return found;
}

void ReadFeatures(const VkPhysicalDeviceLimits& limits, Adapter& adapter) {
  VkPhysicalDeviceVulkan12Features later = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceFeatures2 first = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = &later};
  Vk().GetPhysicalDeviceFeatures2(adapter.handle, &first);
  adapter.has_doubles = first.features.shaderFloat64 != VK_FALSE;
  adapter.families = Enumerate<VkQueueFamilyProperties>(Vk().GetPhysicalDeviceQueueFamilyProperties,
                                                        adapter.handle);
  const std::optional<uint32_t> family = FindKernelFamily(adapter.families);
  adapter.kernel_family = family.value_or(0);

  // Vulkan 1.2 itself promises the rest: timeline semaphores, 128 threads and 128 bytes of
  // arguments.
  const std::pair<bool, const char*> needs[] = {
      {family.has_value(), "a compute queue"},
      {first.features.shaderInt64 != VK_FALSE, "64-bit integers (shaderInt64)"},
      {later.bufferDeviceAddress != VK_FALSE, "addresses of buffers (bufferDeviceAddress)"},
      {limits.maxComputeSharedMemorySize >= 32 * kKiB, "32 KiB of shared memory"}};
  for (const auto& [is_met, need] : needs) {
    if (!is_met) adapter.shortcoming = fmt::format("lacks {}; a newer driver may have it", need);
  }
}

// amdgpu looks up every imported page at each submission, and other drivers are unknown.
bool ImportsCheaply(VkDriverId driver) {
  return driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY ||
         driver == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA || driver == VK_DRIVER_ID_MESA_LLVMPIPE;
}

void ReadProperties(Adapter& adapter) {
  // Each buffer of RAM is an import of its own, and a terabyte holds 60,000 experts.
  constexpr size_t kLeastImports = size_t{1} << 20;

  const auto extensions = Enumerate<VkExtensionProperties>(Vk().EnumerateDeviceExtensionProperties,
                                                           adapter.handle, nullptr);
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(extensions, [&](const VkExtensionProperties& extension) {
      return name == static_cast<const char*>(extension.extensionName);
    });
  };
  const bool can_import = has(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);

  VkPhysicalDeviceExternalMemoryHostPropertiesEXT imports = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDeviceMaintenance3Properties sizes = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
      .pNext = can_import ? &imports : nullptr};
  VkPhysicalDeviceVulkan12Properties later = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      .pNext = &sizes,
      .driverID = VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceProperties2 first = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &later};
  Vk().GetPhysicalDeviceProperties2(adapter.handle, &first);

  adapter.driver = fmt::format("{} {}", static_cast<const char*>(later.driverName),
                               static_cast<const char*>(later.driverInfo));
  adapter.can_flush_floats = later.shaderDenormFlushToZeroFloat32 != VK_FALSE;
  adapter.can_preserve_special_floats = later.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
  adapter.can_preserve_special_doubles = later.shaderSignedZeroInfNanPreserveFloat64 != VK_FALSE;
  adapter.largest_allocation_bytes = sizes.maxMemoryAllocationSize;
  adapter.most_allocations = first.properties.limits.maxMemoryAllocationCount;
  adapter.page_bytes = later.driverID == VK_DRIVER_ID_MESA_RADV ? 64 * kKiB : 2 * kMiB;
  adapter.reports_budget = has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  adapter.imports_well =
      can_import && ImportsCheaply(later.driverID) && adapter.most_allocations >= kLeastImports &&
      std::cmp_less_equal(imports.minImportedHostPointerAlignment, sysconf(_SC_PAGESIZE));
}

Adapter Examine(VkPhysicalDevice handle) {
  VkPhysicalDeviceProperties properties;
  Vk().GetPhysicalDeviceProperties(handle, &properties);
  Adapter adapter = {.handle = handle,
                     .name = static_cast<const char*>(properties.deviceName),
                     .kind = KindOf(properties.deviceType)};
  Vk().GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  if (properties.apiVersion < kApiVersion) {
    adapter.shortcoming =
        fmt::format("has only Vulkan {}; update its driver to one with {} or later",
                    FormatVersion(properties.apiVersion), FormatVersion(kApiVersion));
    return adapter;
  }
  ReadFeatures(properties.limits, adapter);
  ReadProperties(adapter);
  return adapter;
}

// A real GPU that cannot be used precedes a software one, so that `--device vulkan` reports why.
auto RankOf(const Adapter& adapter) {
  return std::tuple(adapter.kind == Adapter::Kind::kSoftware, adapter.shortcoming.has_value(),
                    adapter.kind);
}

// Those of one rank stay in the loader's order.
std::vector<Adapter> ExamineAll() {
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle :
       Enumerate<VkPhysicalDevice>(Vk().EnumeratePhysicalDevices, Vk().instance)) {
    const Adapter adapter = Examine(handle);
    adapters.insert(std::ranges::upper_bound(adapters, RankOf(adapter), {}, RankOf), adapter);
  }
  return adapters;
}

}  // namespace

std::optional<uint32_t> Adapter::FindMemoryType(VkMemoryPropertyFlags flags, uint32_t types) const {
  // Of the types with these flags, Vulkan lists first the one with the fewest others.
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((types >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
      return type;
  }
  return std::nullopt;
}

const std::vector<Adapter>& ListAdapters() {
  static const auto* const adapters = new std::vector(ExamineAll());  // Devices refer to them.
  return *adapters;
}

}  // namespace deltafin::vulkan
