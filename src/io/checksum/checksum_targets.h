#pragma once

// XXH3-64 for each instruction set. All give the same values, and Checksum uses the widest.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace deltafin::io {

using ChecksumFunction = uint64_t (*)(const void* data, size_t bytes);

// The versions that this CPU can run, widest last. The first is SSE2 on x86-64 and NEON on Arm.
std::vector<ChecksumFunction> UsableChecksumFunctions();

#ifdef __x86_64__
uint64_t ChecksumAvx2(const void* data, size_t bytes);
uint64_t ChecksumAvx512(const void* data, size_t bytes);
#endif

}  // namespace deltafin::io
