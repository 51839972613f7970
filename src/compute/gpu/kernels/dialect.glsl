// What the kernels' texts need, for a GLSL compiler. cuda/dialect.cuh gives nvcc the same names,
// and the texts keep to what both have: uint, float, bool, arrays, and vectors that are only
// indexed.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#include "compute/gpu/kernels/arguments.h"

layout(local_size_x = kThreads) in;
layout(constant_id = 0) const uint kVariant0 = 0;
layout(constant_id = 1) const uint kVariant1 = 1;

#define ARGUMENTS(Type) \
  layout(push_constant, std430) uniform Constants { Type args; }
#define SHARED(Type, name, count) shared Type name[count]
#define CONSTANT const
#define FUNCTION
// Arrays stay in registers only if every loop over them is unrolled.
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]
// For loops that are unrolled only for speed. Emulated, they would take minutes to compile.
#ifdef EMULATED
#define UNROLL_FOR_SPEED ROLLED
#else
#define UNROLL_FOR_SPEED UNROLL
#endif

uint Thread() { return gl_LocalInvocationID.x; }
uint GroupX() { return gl_WorkGroupID.x; }
uint GroupY() { return gl_WorkGroupID.y; }
uint GroupZ() { return gl_WorkGroupID.z; }

// Memory is read and written in aligned pieces of one, two or four words.
layout(buffer_reference, std430, buffer_reference_align = 4) buffer OneWord { uint word; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer TwoWords { uvec2 words; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer FourWords { uvec4 words; };

uint Load(Address at) { return OneWord(at).word; }
uvec2 Load2(Address at) { return TwoWords(at).words; }
uvec4 Load4(Address at) { return FourWords(at).words; }
void Store(Address at, uint word) { OneWord(at).word = word; }
void Store2(Address at, uvec2 words) { TwoWords(at).words = words; }
void Store4(Address at, uvec4 words) { FourWords(at).words = words; }

uint CountOnes(uint bits) { return uint(bitCount(bits)); }
uint BitsOf(float x) { return floatBitsToUint(x); }
float FromBits(uint bits) { return uintBitsToFloat(bits); }
vec2 FromHalves(uint bits) { return unpackHalf2x16(bits); }

#if defined(EMULATED) || defined(MAY_FLUSH)
float Flush(float x) {
  uint bits = BitsOf(x);
  return FromBits((bits & 0x7F800000u) == 0u ? bits & 0x80000000u : bits);
}
#endif

#ifdef EMULATED  // For drivers that split fma or keep subnormals.

// Mesa 22's lavapipe drops the addition of a constant zero, though -0 + 0 is +0. It cannot tell
// that this shift gives no bits.
float Term(float x) { return FromBits(BitsOf(Flush(x)) | GroupZ() >> 16); }

float Add(float a, float b) { return Flush(Term(a) + Term(b)); }
float Sub(float a, float b) { return Flush(Term(a) - Term(b)); }
float Mul(float a, float b) { return Flush(Flush(a) * Flush(b)); }
float IfLess(float a, float b, float yes, float no) { return Flush(a) < Flush(b) ? yes : no; }

// The product is exact in a double. The sum is rounded to odd, so that rounding it again to a float
// gives what one rounding would.
float Fma(float a, float b, float c) {
  double product = double(Flush(a)) * double(Flush(b));
  double addend = double(Term(c));
  double sum = product + addend;
  double taken = sum - product;
  double error = (product - (sum - taken)) + (addend - taken);
  uint64_t bits = doubleBitsToUint64(sum);
  uint64_t odd = (bits - ((bits ^ doubleBitsToUint64(error)) >> 63)) | 1ul;
  return Flush(float(uint64BitsToDouble(abs(error) > 0.0lf ? odd : bits)));
}

#elif defined(MAY_FLUSH)  // For Metal, whose fma is always fused.

layout(constant_id = 2) const bool kFlushes = false;

float Add(float a, float b) { return kFlushes ? Flush(Flush(a) + Flush(b)) : a + b; }
float Sub(float a, float b) { return kFlushes ? Flush(Flush(a) - Flush(b)) : a - b; }
float Mul(float a, float b) { return kFlushes ? Flush(Flush(a) * Flush(b)) : a * b; }
float Fma(float a, float b, float c) {
  return kFlushes ? Flush(fma(Flush(a), Flush(b), Flush(c))) : fma(a, b, c);
}
float IfLess(float a, float b, float yes, float no) {
  return (kFlushes ? Flush(a) < Flush(b) : a < b) ? yes : no;
}

#else

float Add(float a, float b) { return a + b; }
float Sub(float a, float b) { return a - b; }
float Mul(float a, float b) { return a * b; }
float Fma(float a, float b, float c) { return fma(a, b, c); }
float IfLess(float a, float b, float yes, float no) { return a < b ? yes : no; }

#endif

#define Real float
#define Bits uint
#include "compute/gpu/kernels/common.glsl"
