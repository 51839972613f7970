#pragma once

#include <cstddef>
#include <memory>

#include "base/memory_pool.h"
#include "compute/gpu/cuda/runtime.h"

namespace deltafin::cuda {

// The GPU's memory. Freeing waits for `stream`, which must outlive the allocator.
std::unique_ptr<Allocator> MakeDeviceAllocator(const Stream& stream);

// Whole pages of host memory, pinned unless the system refuses.
std::unique_ptr<Allocator> MakePinnedAllocator(int device);

struct VramBudget {
  size_t total_bytes = 0;
  size_t driver_bytes = 0;  // The part of it that the driver takes for this process.
  bool is_unified = false;
};

// 0 asks for what is free, or with unified memory for kOpenBudget. Throws kOutOfMemory if the GPU
// cannot give `wanted_bytes`.
VramBudget SettleVramBudget(int device, size_t wanted_bytes);

}  // namespace deltafin::cuda
