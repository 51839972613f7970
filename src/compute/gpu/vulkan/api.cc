#include "compute/gpu/vulkan/api.h"

#include <dlfcn.h>

#include "base/fail.h"

namespace deltafin::vulkan {
namespace {

PFN_vkGetInstanceProcAddr OpenLoader() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) {
    Fail(ErrorKind::kDevice,
         "no Vulkan loader (libvulkan.so.1) was found; install it and the GPU's Vulkan driver");
  }
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

VkInstance CreateInstance(PFN_vkGetInstanceProcAddr find) {
  uint32_t version = VK_API_VERSION_1_0;  // Which has no function to ask.
  if (const PFN_vkVoidFunction ask = find(nullptr, "vkEnumerateInstanceVersion"))
    reinterpret_cast<PFN_vkEnumerateInstanceVersion>(ask)(&version);
  if (version < kApiVersion) {
    Fail(ErrorKind::kDevice, "the Vulkan loader has version {}; update it to {} or later",
         FormatVersion(version), FormatVersion(kApiVersion));
  }

  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pApplicationName = "deltafin",
                                         .apiVersion = kApiVersion};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = create(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    Fail(ErrorKind::kDevice, "no Vulkan driver was found; install the GPU's to use it");
  if (result != VK_SUCCESS) {
    Fail(ErrorKind::kDevice, "Vulkan did not start ({}); check it with vulkaninfo",
         DescribeResult(result));
  }
  return instance;
}

Api LoadApi() {
  const PFN_vkGetInstanceProcAddr find = OpenLoader();
  Api api = {.instance = CreateInstance(find)};
#define DELTAFIN_FUNCTION(name) \
  api.name = reinterpret_cast<PFN_vk##name>(find(api.instance, "vk" #name));
#include "compute/gpu/vulkan/functions.inc"
#undef DELTAFIN_FUNCTION
  return api;
}

}  // namespace

const Api& Vk() {
  static const Api api = LoadApi();
  return api;
}

std::string FormatVersion(uint32_t version) {
  return fmt::format("{}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
}

std::string DescribeResult(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of device memory";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "initialization failed";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a layer is missing";
    default:
      return fmt::format("Vulkan error {}", static_cast<int>(result));
  }
}

}  // namespace deltafin::vulkan
