#include "io/checksum/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/checksum/checksum_targets.h"

namespace deltafin::io {

std::vector<ChecksumFunction> UsableChecksumFunctions() {
  std::vector<ChecksumFunction> functions = {XXH3_64bits};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) functions.push_back(ChecksumAvx2);
  if (__builtin_cpu_supports("avx512f")) functions.push_back(ChecksumAvx512);
#endif
  return functions;
}

uint64_t Checksum(std::span<const std::byte> bytes) {
  static const ChecksumFunction widest = UsableChecksumFunctions().back();
  return widest(bytes.data(), bytes.size());
}

}  // namespace deltafin::io
