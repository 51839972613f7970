#pragma once

// Lets nvcc compile the kernels' texts, with the names that kernels/dialect.glsl gives a GLSL
// compiler. Each text becomes the body of a struct, of which every thread has one in its registers.

#include <cuda_fp16.h>

#include "compute/gpu/kernels/arguments.h"

#define FUNCTION __device__ __forceinline__
#define CONSTANT static constexpr
#define UNROLL _Pragma("unroll")
#define UNROLL_FOR_SPEED UNROLL
#define ROLLED _Pragma("unroll 1")
#define ARGUMENTS(Type)   \
  using Arguments = Type; \
  const Type* arguments
#define args (*arguments)
// A member cannot be in shared memory, but a static variable of its function can.
#define SHARED(Type, name, count)                 \
  struct {                                        \
    FUNCTION Type& operator[](uint index) const { \
      __shared__ Type values[count];              \
      return values[index];                       \
    }                                             \
  } name

namespace deltafin::gpu {

template <typename Value, uint kCount>
struct alignas(kCount * sizeof(Value)) Vector {
  Vector() = default;
  template <typename... Values>
  FUNCTION Vector(Value first, Values... rest) : values{first, rest...} {}
  FUNCTION Value& operator[](uint index) { return values[index]; }
  FUNCTION const Value& operator[](uint index) const { return values[index]; }

  Value values[kCount];
};

using vec2 = Vector<float, 2>;
using vec4 = Vector<float, 4>;
using uvec2 = Vector<uint, 2>;
using uvec4 = Vector<uint, 4>;

FUNCTION uint Thread() {
  __builtin_assume(threadIdx.x < kThreads);
  return threadIdx.x;
}
FUNCTION uint GroupX() { return blockIdx.x; }
FUNCTION uint GroupY() { return blockIdx.y; }
FUNCTION uint GroupZ() { return blockIdx.z; }
FUNCTION void barrier() { __syncthreads(); }

template <typename Piece>
FUNCTION Piece& PieceAt(Address at) {
  return *static_cast<Piece*>(__cvta_global_to_generic(at));
}

FUNCTION uint Load(Address at) { return PieceAt<uint>(at); }
FUNCTION uvec2 Load2(Address at) {
  const uint2 words = PieceAt<uint2>(at);
  return {words.x, words.y};
}
FUNCTION uvec4 Load4(Address at) {
  const uint4 words = PieceAt<uint4>(at);
  return {words.x, words.y, words.z, words.w};
}
FUNCTION void Store(Address at, uint word) { PieceAt<uint>(at) = word; }
FUNCTION void Store2(Address at, uvec2 words) { PieceAt<uint2>(at) = {words[0], words[1]}; }
FUNCTION void Store4(Address at, uvec4 words) {
  PieceAt<uint4>(at) = {words[0], words[1], words[2], words[3]};
}

FUNCTION uint CountOnes(uint bits) { return __popc(bits); }
FUNCTION uint BitsOf(float x) { return __float_as_uint(x); }
FUNCTION float FromBits(uint bits) { return __uint_as_float(bits); }
FUNCTION vec2 FromHalves(uint bits) {
  const float2 two = __half22float2(reinterpret_cast<const __half2&>(bits));
  return {two.x, two.y};
}

// The build passes --ftz=true.
FUNCTION float Add(float a, float b) { return __fadd_rn(a, b); }
FUNCTION float Sub(float a, float b) { return __fsub_rn(a, b); }
FUNCTION float Mul(float a, float b) { return __fmul_rn(a, b); }
FUNCTION float Fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
FUNCTION float IfLess(float a, float b, float yes, float no) { return a < b ? yes : no; }

using Real = float;
using Bits = uint;
#include "compute/gpu/kernels/common.glsl"

}  // namespace deltafin::gpu
