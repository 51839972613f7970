#pragma once

// Metal's source of every kernel, compiled as C++ so that it runs without a Mac.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "compute/gpu/gpu.h"

namespace deltafin::metal {

// The memory that a running kernel may touch.
class DeviceMemory {
 public:
  struct Region {
    uint64_t address = 0;
    size_t bytes = 0;
    std::byte* data = nullptr;
  };

  virtual ~DeviceMemory() = default;
  // The region that holds the GPU's address, or an empty one if none does.
  virtual Region Find(uint64_t address) const = 0;
};

struct Shader {
  gpu::Kernel kernel;
  size_t argument_bytes;     // Of its buffer 0.
  size_t threadgroup_bytes;  // Of all its threadgroup variables.
  // Runs threadgroups of gpu::kThreads on the calling thread, with subnormals flushed as Apple's
  // GPUs flush them unless `keeps_subnormals`. Several threads may call it at once. Throws kDevice
  // at an access that is misaligned or outside `memory`, and at a barrier that not all threads
  // reach.
  void (*run)(const gpu::Grid& grid, std::span<const std::byte> arguments,
              const DeviceMemory& memory, bool keeps_subnormals);
};

// The shader that was compiled from exactly that text, or null.
const Shader* FindShader(std::string_view source);

}  // namespace deltafin::metal
