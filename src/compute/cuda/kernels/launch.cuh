#pragma once

#include <cuda_runtime.h>

#include "base/sizes.h"
#include "compute/cuda/runtime.h"

namespace deltafin::cuda {

inline constexpr int kWarpLanes = 32;

// What a block may have on every supported GPU.
inline constexpr size_t kMostSharedBytes = 99 * kKiB;

struct Grid {
  dim3 blocks;
  unsigned threads = 0;
  size_t shared_bytes = 0;
};

template <typename... Params, typename... Args>
void Launch(void (*kernel)(Params...), const Grid& grid, cudaStream_t stream, const Args&... args) {
  if (grid.shared_bytes > 48 * kKiB) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "granting shared memory");
  }
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream>>>(args...);
  Check(cudaGetLastError(), "starting a kernel");
}

}  // namespace deltafin::cuda
