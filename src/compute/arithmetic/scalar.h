#pragma once

// The arithmetic's operations on single values. They flush subnormals by themselves, so they give
// the same bits in any floating-point mode of the processor.

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace deltafin::scalar {

using Real = float;
using Bits = uint32_t;

inline float Splat(float value) { return value; }
inline Bits SplatBits(Bits bits) { return bits; }
inline Bits BitsOf(float x) { return std::bit_cast<Bits>(x); }
inline float FromBits(Bits bits) { return std::bit_cast<float>(bits); }
inline Bits BitsAnd(Bits a, Bits b) { return a & b; }
inline Bits BitsXor(Bits a, Bits b) { return a ^ b; }
inline Bits BitsSub(Bits a, Bits b) { return a - b; }
inline Bits BitsHalved(Bits bits) { return bits >> 1; }
inline Bits BitsToExponent(Bits bits) { return bits << 23; }

// A subnormal becomes a zero of its sign.
inline float Flush(float x) {
  return (BitsOf(x) & 0x7F800000) == 0 ? FromBits(BitsOf(x) & 0x80000000) : x;
}

inline float Add(float a, float b) { return Flush(Flush(a) + Flush(b)); }
inline float Sub(float a, float b) { return Flush(Flush(a) - Flush(b)); }
inline float Mul(float a, float b) { return Flush(Flush(a) * Flush(b)); }
inline float Fma(float a, float b, float c) {
  return Flush(std::fma(Flush(a), Flush(b), Flush(c)));
}
inline float IfLess(float a, float b, float yes, float no) {
  return Flush(a) < Flush(b) ? yes : no;
}

#define FUNCTION inline
#include "compute/arithmetic/functions.inc"
#undef FUNCTION

}  // namespace deltafin::scalar
