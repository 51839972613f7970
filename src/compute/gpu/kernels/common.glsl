// What every kernel may use, in either dialect.

FUNCTION float Splat(float value) { return value; }
FUNCTION uint SplatBits(uint bits) { return bits; }
FUNCTION uint BitsAnd(uint a, uint b) { return a & b; }
FUNCTION uint BitsXor(uint a, uint b) { return a ^ b; }
FUNCTION uint BitsSub(uint a, uint b) { return a - b; }
FUNCTION uint BitsHalved(uint bits) { return bits >> 1; }
FUNCTION uint BitsToExponent(uint bits) { return bits << 23; }

#include "compute/arithmetic/functions.inc"

// A dot product has this many chains, each of which takes two columns of every group.
CONSTANT uint kChains = 16;
CONSTANT uint kGroupColumns = 32;

FUNCTION float MinusInfinity() { return FromBits(0xFF800000u); }
FUNCTION uint DivideUp(uint a, uint b) { return (a + b - 1u) / b; }
FUNCTION uint ThreadOfGrid() { return GroupX() * kThreads + Thread(); }

// The bits of `a` under the mask, and elsewhere those of `b`.
FUNCTION uint SelectBits(uint mask, uint a, uint b) { return b ^ ((a ^ b) & mask); }

FUNCTION Address WordAt(Address start, uint index) { return start + Address(index) * 4u; }
FUNCTION Address ValueAt(RowsAt rows, uint row, uint column) {
  return WordAt(rows.start + rows.stride_bytes * row, column);
}

FUNCTION Address LoadAddress(Address at) {
  uvec2 words = Load2(at);
  return Address(words[0]) | Address(words[1]) << 32;
}

FUNCTION vec4 FromBits4(uvec4 words) {
  return vec4(FromBits(words[0]), FromBits(words[1]), FromBits(words[2]), FromBits(words[3]));
}
FUNCTION uvec4 BitsOf4(vec4 values) {
  return uvec4(BitsOf(values[0]), BitsOf(values[1]), BitsOf(values[2]), BitsOf(values[3]));
}

FUNCTION float LoadFloat(Address at) { return FromBits(Load(at)); }
FUNCTION vec4 LoadFloats(Address at) { return FromBits4(Load4(at)); }
FUNCTION void StoreFloat(Address at, float value) { Store(at, BitsOf(value)); }
FUNCTION void StoreFloats(Address at, vec4 values) { Store4(at, BitsOf4(values)); }

// The two values of a word of BF16.
FUNCTION float FirstBf16(uint pair) { return FromBits(pair << 16); }
FUNCTION float SecondBf16(uint pair) { return FromBits(pair & 0xFFFF0000u); }

// Four values, or in BF16 the eight around them.
FUNCTION uvec4 FetchFour(Address row, uint column, bool is_bf16) {
  return Load4(WordAt(row, is_bf16 ? column / 8u * 4u : column));
}

FUNCTION vec4 WidenFour(uvec4 words, uint column, bool is_bf16) {
  uint first = column % 8u == 0u ? words[0] : words[2];
  uint second = column % 8u == 0u ? words[1] : words[3];
  return is_bf16 ? vec4(FirstBf16(first), SecondBf16(first), FirstBf16(second), SecondBf16(second))
                 : FromBits4(words);
}

FUNCTION vec4 Scaled(float factor, vec4 x) {
  return vec4(Mul(factor, x[0]), Mul(factor, x[1]), Mul(factor, x[2]), Mul(factor, x[3]));
}
FUNCTION vec4 AddScaled(float factor, vec4 x, vec4 sum) {
  return vec4(Fma(factor, x[0], sum[0]), Fma(factor, x[1], sum[1]), Fma(factor, x[2], sum[2]),
              Fma(factor, x[3], sum[3]));
}
