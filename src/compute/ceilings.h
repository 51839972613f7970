#pragma once

// What the machine can do at best, to hold the kernels against. Each call takes one sample.
// The machine must have a CPU target besides kScalarTarget.

#include <cstddef>
#include <span>
#include <string_view>

#include "base/threads/thread_pool.h"

namespace deltafin {

// Bytes a second, by the best of several loops that only read, each run once over `memory` with the
// widest vectors. It must be page-aligned, written to, and far larger than the caches.
double MeasureReadSpeed(ThreadPool& pool, std::span<const std::byte> memory);

// F32 multiply-adds a second, in registers. `cpu_target` is one of those targets.
double MeasureMultiplyAddSpeed(ThreadPool& pool, std::string_view cpu_target);

}  // namespace deltafin
