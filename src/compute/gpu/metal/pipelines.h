#pragma once

#include <array>

#include "compute/gpu/kernel_list.h"
#include "compute/gpu/metal/adapter.h"
#include "compute/gpu/metal/source.h"

namespace deltafin::metal {

// One build of the kernels, compiled for one GPU. Failures throw kDevice, with the compiler's
// words.
class Pipelines {
 public:
  // Compiles only Kernel::kPrimitives, which shows whether the rest are worth compiling.
  Pipelines(Adapter adapter, Build build);

  const Adapter& adapter() const { return adapter_; }
  Build build() const { return build_; }

  void CompileTheRest();
  mtl::ComputePipelineState* Get(gpu::Kernel kernel) const {
    return pipelines_.at(static_cast<size_t>(kernel));
  }

 private:
  void Compile(gpu::Kernel kernel);

  Adapter adapter_;
  Build build_;
  std::array<mtl::Owned<mtl::ComputePipelineState>, gpu::kKernels.size()> pipelines_;
};

}  // namespace deltafin::metal
