// Stands in for the host in a build without Vulkan.

#include "base/system/platform.h"
#include "compute/devices.h"

namespace deltafin::vulkan {
namespace {

std::optional<std::string> WhyUnavailable(int /*number*/) {
  if (kIsMac) return "Vulkan is not used on macOS; use --device metal";
  return "this build has no Vulkan support; install its headers and glslang, and build again";
}

}  // namespace

extern const Driver kDriver = {.name = "vulkan",
                               .title = "Vulkan",
                               .is_gpu = true,
                               .why_unavailable = WhyUnavailable,
                               .is_foreign = kIsMac};

}  // namespace deltafin::vulkan
