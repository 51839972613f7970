// Stands in for the host in a build without CUDA.

#include "base/system/platform.h"
#include "compute/devices.h"

namespace deltafin::cuda {
namespace {

std::optional<std::string> WhyUnavailable(int /*number*/) {
  if (kIsMac) return "macOS has no CUDA; use --device metal";
  return "this build has no CUDA support; install a CUDA toolkit and build again";
}

}  // namespace

extern const Driver kDriver = {.name = "cuda",
                               .title = "CUDA",
                               .is_gpu = true,
                               .why_unavailable = WhyUnavailable,
                               .is_foreign = kIsMac};

}  // namespace deltafin::cuda
