#pragma once

#include "compute/gpu/kernel_list.h"

namespace deltafin::cuda {

// What cudaLaunchKernel takes to run the kernel.
const void* EntryOf(gpu::Kernel kernel);

}  // namespace deltafin::cuda
