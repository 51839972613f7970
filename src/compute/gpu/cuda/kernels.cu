#include "compute/gpu/cuda/dialect.cuh"
#include "compute/gpu/cuda/kernels.h"

namespace deltafin::gpu {
namespace {

// The build writes this: for each text, a template of that name with the text as its body.
#include "kernel_texts.inc"

// Asking for one block on each processor lets the compiler spend registers on loads under way.
template <typename Text>
__global__ void __launch_bounds__(kThreads, 1)
    Entry(const __grid_constant__ typename Text::Arguments arguments) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();  // The host lets a kernel start before the last has ended.
#endif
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
