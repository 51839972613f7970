#include <gmock/gmock.h>

#include <iostream>

#include "compute/gpu/cuda/cuda_backend.h"
#include "compute/gpu/cuda/gpu.h"

namespace deltafin {

TestBackend Gpu() {
  return {"Cuda",
          [](const BackendOptions& options) { return MakeCudaBackend(options, kTestDevice); }};
}

std::vector<TestBackend> TestBackends() { return {Gpu()}; }

}  // namespace deltafin

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  testing::InitGoogleMock(&count, arguments);
  if (const auto reason = deltafin::WhyCudaIsUnavailable(deltafin::kTestDevice)) {
    std::cerr << "The CUDA tests did not run: " << *reason << "\n";
    return kSkipped;
  }
  return RUN_ALL_TESTS();
}
