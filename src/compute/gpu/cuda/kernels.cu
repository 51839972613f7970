#include "compute/gpu/cuda/dialect.cuh"
#include "compute/gpu/cuda/kernels.h"

namespace deltafin::gpu {
namespace {

// The build writes this: for each text, a template of that name with the text as its body.
#include "kernel_texts.inc"

template <typename Text>
__global__ void __launch_bounds__(kThreads)
    Entry(const __grid_constant__ typename Text::Arguments arguments) {
  Text text;
  text.arguments = &arguments;
  text.main();
}

}  // namespace
}  // namespace deltafin::gpu

namespace deltafin::cuda {

const void* EntryOf(gpu::Kernel kernel) {
  using namespace gpu;
  switch (kernel) {
#define DELTAFIN_KERNEL(name, source, first, second) \
  case Kernel::k##name:                              \
    return reinterpret_cast<const void*>(Entry<source<first, second>>);
#include "compute/gpu/kernels/kernels.inc"
#undef DELTAFIN_KERNEL
  }
  return nullptr;
}

}  // namespace deltafin::cuda
