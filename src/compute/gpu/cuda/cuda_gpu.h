#pragma once

#include <memory>

#include "compute/gpu/gpu.h"

namespace deltafin::cuda {

// With `works_in_ram` the GPU computes from pinned RAM, as one with unified memory should.
// Otherwise `options.vram_bytes` bounds all that the process takes on the GPU, the driver included.
std::unique_ptr<gpu::Gpu> OpenGpu(const BackendOptions& options, int device, bool works_in_ram);

}  // namespace deltafin::cuda
