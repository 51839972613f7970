#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "compute/gpu/cuda/cuda_backend.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin {
namespace {

std::string DescribeFailure(cudaError_t status) {
  cudaGetLastError();
  return fmt::format("the NVIDIA driver reports \"{}\"; check it with nvidia-smi",
                     cudaGetErrorString(status));
}

}  // namespace

std::optional<std::string> WhyCudaIsUnavailable(int device) {
  constexpr int kLeastMajor = 8;

  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "no NVIDIA driver was found; install one to use a GPU";
  }
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver supports CUDA {}, but this build needs {}; update the driver, or build "
        "with an older toolkit",
        cuda::FormatVersion(driver), cuda::FormatVersion(CUDART_VERSION));
  }
  if (status != cudaSuccess) return DescribeFailure(status);
  if (device < 0 || device >= count) {
    return fmt::format("there is no GPU {}; this machine has {}, numbered from 0", device, count);
  }

  int major = 0;
  int minor = 0;
  status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (status == cudaSuccess) {
    status = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  }
  if (status != cudaSuccess) return DescribeFailure(status);
  if (major < kLeastMajor) {
    return fmt::format("GPU {} has compute capability {}.{}; use one with {}.0 or later", device,
                       major, minor, kLeastMajor);
  }
  return std::nullopt;
}

}  // namespace deltafin
