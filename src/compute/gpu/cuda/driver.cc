#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "compute/devices.h"
#include "compute/gpu/cuda/cuda_gpu.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin::cuda {
namespace {

std::string DescribeFailure(cudaError_t status) {
  cudaGetLastError();
  return fmt::format("the NVIDIA driver reports \"{}\"; check it with nvidia-smi",
                     cudaGetErrorString(status));
}

bool Has(cudaDeviceAttr attribute, int device) {
  int value = 0;
  return cudaDeviceGetAttribute(&value, attribute, device) == cudaSuccess && value != 0;
}

std::optional<std::string> WhyUnavailable(int device) {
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
        FormatVersion(driver), FormatVersion(CUDART_VERSION));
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
  if (Has(cudaDevAttrIntegrated, device) &&
      !Has(cudaDevAttrCanUseHostPointerForRegisteredMem, device)) {
    return fmt::format(
        "GPU {} has no memory of its own, and cannot compute from this program's RAM", device);
  }
  return std::nullopt;
}

std::unique_ptr<Backend> Make(const Device& device, const BackendOptions& options) {
  const bool works_in_ram = Has(cudaDevAttrIntegrated, device.number);
  return gpu::MakeBackend(OpenGpu(options, device.number, works_in_ram), options);
}

std::vector<GpuInfo> ListGpus() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) {
    cudaGetLastError();
    return {};
  }
  int version = 0;
  cudaDriverGetVersion(&version);
  const std::string driver = "NVIDIA's for CUDA " + FormatVersion(version);
  std::vector<GpuInfo> gpus;
  gpus.reserve(count);
  for (int device = 0; device < count; ++device) gpus.push_back({NameOf(device), false, driver});
  return gpus;
}

}  // namespace

extern const Driver kDriver = {"cuda", "CUDA", true, WhyUnavailable, Make, ListGpus};

}  // namespace deltafin::cuda
