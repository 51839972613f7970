// Compiled with -mavx2 on x86-64, which is how xxhash.h picks its vector code.

#ifdef __x86_64__

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/checksum/checksum_targets.h"

namespace deltafin::io {

uint64_t ChecksumAvx2(const void* data, size_t bytes) { return XXH3_64bits(data, bytes); }

}  // namespace deltafin::io

#endif
