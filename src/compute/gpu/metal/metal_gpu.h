#pragma once

#include <memory>

#include "compute/gpu/gpu.h"
#include "compute/gpu/metal/pipelines.h"

namespace deltafin::metal {

// Compiles the first build of the kernels that gives the defined bits on that GPU. Throws kDevice
// if none does.
std::shared_ptr<const Pipelines> CompileKernels(const Adapter& adapter);

// The GPU computes from the RAM of `options.memory`, from which nothing may be allocated yet. Its
// budget is capped to what may safely be resident.
std::unique_ptr<gpu::Gpu> OpenGpu(std::shared_ptr<const Pipelines> pipelines,
                                  const BackendOptions& options);

}  // namespace deltafin::metal
