// Stands in for the host in a build without Vulkan.

#include "compute/devices.h"

namespace deltafin::vulkan {

extern const Driver kDriver = {.name = "vulkan",
                               .title = "Vulkan",
                               .is_gpu = true,
                               .why_unavailable = [](int /*number*/) -> std::optional<std::string> {
#ifdef __APPLE__
                                 return "Vulkan is not used on macOS";
#else
                                 return "this build has no Vulkan support; install its headers and "
                                        "glslang, and build again";
#endif
                               }};

}  // namespace deltafin::vulkan
