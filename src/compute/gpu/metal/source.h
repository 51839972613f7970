#pragma once

// The kernels in Metal's shading language, as the host gives them to Apple's compiler.

#include <cstdint>
#include <string>

#include "compute/gpu/kernel_list.h"

namespace deltafin::metal {

enum class Build : uint8_t {
  kPlain,
  kFlushing,  // It flushes subnormals by itself, for a GPU that keeps some.
};

// Each source has one kernel function, of this name. Its arguments are in buffer 0.
inline constexpr const char* kEntryPoint = "main0";

// A whole translation unit, which includes only Metal's standard library.
std::string SourceOf(gpu::Kernel kernel, Build build);

}  // namespace deltafin::metal
