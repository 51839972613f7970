#include <gmock/gmock.h>

#include <iostream>

#include "compute/gpu/cuda/cuda_gpu.h"
#include "compute/gpu/cuda/gpu.h"

namespace deltafin {

TestBackend Gpu() {
  return {"Cuda", [](const BackendOptions& options) {
            return MakeBackend(Device::Parse("cuda"), options);
          }};
}

// A card with its own memory stands in for one with unified memory, by computing over its link.
std::vector<TestBackend> TestBackends() {
  return {Gpu(), {"CudaInRam", [](const BackendOptions& options) {
                    return gpu::MakeBackend(cuda::OpenGpu(options, kTestDevice, true), options);
                  }}};
}

}  // namespace deltafin

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  testing::InitGoogleMock(&count, arguments);
  if (const auto reason = deltafin::Device::Parse("cuda").driver->why_unavailable(0)) {
    std::cerr << "The CUDA tests did not run: " << *reason << "\n";
    return kSkipped;
  }
  return RUN_ALL_TESTS();
}
