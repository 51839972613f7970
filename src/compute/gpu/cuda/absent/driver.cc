// Stands in for the back end in a build without CUDA.

#include "compute/gpu/cuda/cuda_backend.h"

#include "base/fail.h"

namespace deltafin {
namespace {

constexpr const char* kReason =
    "this build has no CUDA support; install a CUDA toolkit and build again";

}  // namespace

std::optional<std::string> WhyCudaIsUnavailable(int /*device*/) { return kReason; }

std::unique_ptr<Backend> MakeCudaBackend(const BackendOptions& /*options*/, int /*device*/) {
  Fail(ErrorKind::kDevice, "{}", kReason);
}

}  // namespace deltafin
