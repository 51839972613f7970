#pragma once

// The 16 weights that MXFP4's codes stand for under each of the 256 scale bytes. All are exact in
// BF16, except that those beyond its range, which is that of F32, are infinite.

#include <array>
#include <cstdint>

namespace deltafin::cpu {

struct alignas(64) Mxfp4Floats {
  float weights[16];
};

// The two bytes of each weight in BF16, apart, for instruction sets that look up bytes. Each
// table is there twice, once for each 16-byte block of an AVX2 vector.
struct alignas(64) Mxfp4Bytes {
  uint8_t low[32];
  uint8_t high[32];
};

extern const std::array<Mxfp4Floats, 256> kMxfp4Floats;
extern const std::array<Mxfp4Bytes, 256> kMxfp4Bytes;

}  // namespace deltafin::cpu
