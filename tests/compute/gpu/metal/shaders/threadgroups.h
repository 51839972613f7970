#pragma once

// Runs a compute kernel on the CPU, with a fiber for each thread of a threadgroup.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "compute/gpu/metal/shaders/shaders.h"

namespace deltafin::metal {

using GroupId = std::array<uint32_t, 3>;
using ThreadFunction = std::function<void(uint32_t thread_id, const GroupId& group_id)>;

// As Shader::run. Each threadgroup finds `threadgroup_memory` full of NaNs.
void RunThreadgroups(const gpu::Grid& grid, const ThreadFunction& function,
                     std::span<std::byte> threadgroup_memory, const DeviceMemory& memory,
                     bool keeps_subnormals);

// For a ThreadFunction alone. A barrier is known by its line.
void WaitAtBarrier(int line);
void* TranslateAddress(uint64_t address, size_t bytes);

}  // namespace deltafin::metal
