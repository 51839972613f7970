#pragma once

// Vulkan's entry points. The loader is opened at run time, so that the program starts without it.

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>
#include <vector>

namespace deltafin::vulkan {

inline constexpr uint32_t kApiVersion = VK_API_VERSION_1_2;

struct Api {
  VkInstance instance = VK_NULL_HANDLE;
#define DELTAFIN_FUNCTION(name) PFN_vk##name name = nullptr;
#include "compute/gpu/vulkan/functions.inc"
#undef DELTAFIN_FUNCTION
};

// The process's one instance, which the first call creates. It is never destroyed, because drivers
// tear themselves down at exit in an order of their own. Throws kDevice if there is no loader or
// no driver.
const Api& Vk();

// Such as "1.2".
std::string FormatVersion(uint32_t version);
// Such as "out of device memory".
std::string DescribeResult(VkResult result);

// The items of a function that is called once for their count, and again to fill them in.
template <typename Item, typename Function, typename... Arguments>
std::vector<Item> Enumerate(Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  if (count > 0) function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace deltafin::vulkan
