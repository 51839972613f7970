#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include "compute/gpu/card.h"
#include "compute/gpu/cuda/cuda_gpu.h"

namespace deltafin {

TestBackend TestCard() {
  return {"Cuda", [](const BackendOptions& options) {
            return MakeBackend(Device::Parse("cuda"), options);
          }};
}

std::unique_ptr<gpu::Gpu> OpenTestCard(const BackendOptions& options) {
  return cuda::OpenGpu(options, 0, false);
}

std::string TestDriverName() { return "cuda"; }

bool IsTestCardSoftware() { return false; }

size_t FreeCardBytes() {
  size_t free_bytes = 0;
  size_t card_bytes = 0;
  EXPECT_EQ(cudaMemGetInfo(&free_bytes, &card_bytes), cudaSuccess);
  return free_bytes;
}

// A card with its own memory stands in for one with unified memory, by computing over its link.
std::vector<TestBackend> TestBackends() {
  return {TestCard(), {"CudaInRam", [](const BackendOptions& options) {
                         return gpu::MakeBackend(cuda::OpenGpu(options, 0, true), options);
                       }}};
}

}  // namespace deltafin

int main(int count, char** arguments) { return deltafin::RunGpuTests(count, arguments); }
