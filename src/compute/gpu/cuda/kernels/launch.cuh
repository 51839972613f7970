#pragma once

#include <cuda_runtime.h>

#include "base/sizes.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// The shared memory that a block may have on every supported GPU.
inline constexpr size_t kMostSharedBytes = 99 * kKiB;

struct Grid {
  dim3 blocks;
  unsigned threads = 0;
  size_t shared_bytes = 0;
};

template <typename... Params>
cudaLaunchConfig_t Configure(void (*kernel)(Params...), const Grid& grid, cudaStream_t stream) {
  if (grid.shared_bytes > 48 * kKiB) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "granting shared memory");
  }
  return {grid.blocks, dim3(grid.threads), grid.shared_bytes, stream};
}

template <typename... Params, typename... Args>
void Launch(void (*kernel)(Params...), const Grid& grid, cudaStream_t stream, const Args&... args) {
  const cudaLaunchConfig_t config = Configure(kernel, grid, stream);
  Check(cudaLaunchKernelEx(&config, kernel, args...), "starting a kernel");
}

// Hides the start of the kernel behind the one before it, from compute capability 9.0 on. The
// kernel must call AwaitPreviousKernel before it writes anything, or reads what that one writes.
template <typename... Params, typename... Args>
void LaunchEarly(void (*kernel)(Params...), const Grid& grid, cudaStream_t stream,
                 const Args&... args) {
  cudaFuncAttributes compiled;
  Check(cudaFuncGetAttributes(&compiled, kernel), "loading a kernel");
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = Configure(kernel, grid, stream);
  config.attrs = &early;
  config.numAttrs = compiled.ptxVersion >= 90 ? 1 : 0;
  Check(cudaLaunchKernelEx(&config, kernel, args...), "starting a kernel");
}

}  // namespace deltafin::cuda
