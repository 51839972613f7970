#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compute/backend.h"

namespace deltafin {

// The instruction sets that this machine can run, best first: some of "AVX-512", "AVX2", "SSE4",
// "NEON" and "scalar". Each has its own order of summation, and so its own bits.
std::vector<std::string> CpuTargets();

// An empty `target` takes the best, and one that is not in CpuTargets() throws kUsage. Operations
// have finished when they return.
std::unique_ptr<Backend> MakeCpuBackend(const BackendOptions& options,
                                        std::string_view target = {});

}  // namespace deltafin
