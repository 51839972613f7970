// Stands in for the host in a build without Vulkan.

#include "compute/devices.h"

namespace deltafin::vulkan {
namespace {

std::optional<std::string> WhyUnavailable(int /*number*/) {
#ifdef __APPLE__
  return "Vulkan is not used on macOS";
#else
  return "this build has no Vulkan support; install its headers and glslang, and build again";
#endif
}

}  // namespace

extern const Driver kDriver = {
    .name = "vulkan", .title = "Vulkan", .is_gpu = true, .why_unavailable = WhyUnavailable};

}  // namespace deltafin::vulkan
