// Stands in for the back end in a build without CUDA.

#include "compute/devices.h"

namespace deltafin::cuda {

extern const Driver kDriver = {
    .name = "cuda",
    .title = "CUDA",
    .is_gpu = true,
    .why_unavailable = [](int /*number*/) -> std::optional<std::string> {
      return "this build has no CUDA support; install a CUDA toolkit and build again";
    }};

}  // namespace deltafin::cuda
