// Compiled with -mavx512f on x86-64, which is how xxhash.h picks its vector code.

#ifdef __x86_64__

// GCC 12 warns about the undefined vectors of its own intrinsics.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/checksum/checksum_targets.h"

namespace deltafin::io {

uint64_t ChecksumAvx512(const void* data, size_t bytes) { return XXH3_64bits(data, bytes); }

}  // namespace deltafin::io

#endif
