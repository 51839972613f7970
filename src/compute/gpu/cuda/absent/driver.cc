// Stands in for the host in a build without CUDA.

#include "compute/devices.h"

namespace deltafin::cuda {
namespace {

std::optional<std::string> WhyUnavailable(int /*number*/) {
  return "this build has no CUDA support; install a CUDA toolkit and build again";
}

}  // namespace

extern const Driver kDriver = {
    .name = "cuda", .title = "CUDA", .is_gpu = true, .why_unavailable = WhyUnavailable};

}  // namespace deltafin::cuda
