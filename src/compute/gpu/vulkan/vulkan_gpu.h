#pragma once

#include <memory>

#include "compute/gpu/gpu.h"
#include "compute/gpu/vulkan/adapter.h"
#include "compute/gpu/vulkan/memory.h"

namespace deltafin::vulkan {

// Opens an adapter that has no shortcoming. The first call for it finds which build of the kernels
// is exact there, and compiles that. Throws kDevice if neither is, and otherwise as SetUpPool.
std::unique_ptr<gpu::Gpu> OpenGpu(const Adapter& adapter, const BackendOptions& options,
                                  const MemoryForm& form);

}  // namespace deltafin::vulkan
