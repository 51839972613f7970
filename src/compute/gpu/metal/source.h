#pragma once

// The kernels in Metal's shading language, as the host gives them to Apple's compiler.

#include <cstdint>
#include <string>

#include "compute/gpu/kernel_list.h"

namespace deltafin::metal {

enum class Build : uint8_t {
  kPlain,
  // Slower. It flushes subnormals by itself, since Metal allows that but does not promise it. That
  // also keeps a compiler from fusing a multiply with an add.
  kFlushing,
};

// Each source has one kernel function, of this name. Its arguments are in buffer 0.
inline constexpr const char* kEntryPoint = "main0";

// A whole translation unit, which includes only Metal's standard library.
std::string SourceOf(gpu::Kernel kernel, Build build);

}  // namespace deltafin::metal
