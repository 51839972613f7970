#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "compute/gpu/kernels/arguments.h"

namespace deltafin::gpu {

enum class Kernel : uint8_t {
#define DELTAFIN_KERNEL(name, source, first, second) k##name,
#include "compute/gpu/kernels/kernels.inc"
#undef DELTAFIN_KERNEL
};

struct KernelInfo {
  std::string_view name;
  std::string_view source;            // Its text is kernels/SOURCE.comp.
  std::array<uint32_t, 2> variant{};  // The specialization constants 0 and 1.
};

// In the order of Kernel.
inline constexpr std::array kKernels = {
#define DELTAFIN_KERNEL(name, source, first, second) KernelInfo{#name, #source, {first, second}},
#include "compute/gpu/kernels/kernels.inc"  // NOLINT(readability-duplicate-include)
#undef DELTAFIN_KERNEL
};

}  // namespace deltafin::gpu
