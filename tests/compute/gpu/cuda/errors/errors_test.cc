#include "support/errors.h"

#include "compute/gpu/cuda/runtime.h"

namespace deltafin {
namespace {

TEST(CudaErrors, ADriverThatCannotRunTheKernelsNamesTheCauseAndTheVersions) {
  const std::string toolkit = "a build with CUDA " + std::to_string(CUDART_VERSION / 1000);
  for (const auto& refusal :
       {std::pair(cudaErrorUnsupportedPtxVersion, "a driver older than the toolkit"),
        {cudaErrorJitCompilerNotFound, "compiler for it is missing"},
        {cudaErrorNoKernelImageForDevice, "no code for the GPU"}}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kDevice,
                          {refusal.second, "native code", "compute capability", toolkit},
                          [&] { cuda::Check(refusal.first, "starting a kernel"); }));
  }
}

}  // namespace
}  // namespace deltafin
