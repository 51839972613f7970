// Stands in for the host in a build without Metal.

#include "compute/devices.h"

namespace deltafin::metal {
namespace {

std::optional<std::string> WhyUnavailable(int /*number*/) { return "Metal is only on macOS"; }

}  // namespace

extern const Driver kDriver = {.name = "metal",
                               .title = "Metal",
                               .is_gpu = true,
                               .why_unavailable = WhyUnavailable,
                               .is_foreign = true};

}  // namespace deltafin::metal
