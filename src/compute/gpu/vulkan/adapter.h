#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "compute/gpu/vulkan/api.h"

namespace deltafin::vulkan {

// What a driver reports of one GPU before it is opened.
struct Adapter {
  enum class Kind { kDiscrete, kIntegrated, kSoftware };  // Best first.

  VkPhysicalDevice handle = VK_NULL_HANDLE;
  std::string name;
  std::string driver;
  Kind kind = Kind::kDiscrete;
  // Why the kernels cannot run on it, as the end of a sentence. The fields below are then not
  // valid.
  std::optional<std::string> shortcoming;

  std::vector<VkQueueFamilyProperties> families;
  uint32_t kernel_family = 0;

  bool has_doubles = false;
  bool can_flush_floats = false;
  // Signed zeros, infinities and NaNs.
  bool can_preserve_special_floats = false;
  bool can_preserve_special_doubles = false;

  VkPhysicalDeviceMemoryProperties memory = {};
  size_t largest_allocation_bytes = 0;
  size_t most_allocations = 0;
  size_t page_bytes = 0;  // The driver rounds an allocation of VRAM up to no more than this step.
  bool reports_budget = false;
  // Whether all of the RAM pool can be imported, without slowing each submission.
  bool imports_well = false;

  // The first of the memory `types` that has the flags, if any does.
  std::optional<uint32_t> FindMemoryType(VkMemoryPropertyFlags flags, uint32_t types = ~0U) const;
  uint32_t HeapOf(uint32_t type) const { return memory.memoryTypes[type].heapIndex; }
  size_t HeapBytes(uint32_t heap) const { return memory.memoryHeaps[heap].size; }
};

// The machine's GPUs, best first. It asks the drivers once, and throws as Vk() does.
const std::vector<Adapter>& ListAdapters();

}  // namespace deltafin::vulkan
