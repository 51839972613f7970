// Generated from kernels/layer_norm.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct TwoWords;

struct RowsAt
{
    ulong start;
    ulong stride_bytes;
};

struct TwoWords
{
    uint2 words;
};

constant bool kFlushes = FLUSHES;

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct LayerNormArguments
{
    RowsAt_1 x;
    RowsAt_1 result;
    ulong weight;
    ulong bias0;
    uint tokens;
    uint width;
    float eps;
};

struct Constants
{
    LayerNormArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant uint kVariant1 = VARIANT_1;

static inline __attribute__((always_inline))
uint GroupX(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.x;
}

static inline __attribute__((always_inline))
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
}

static inline __attribute__((always_inline))
uint ThreadOfGrid(thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID)
{
    return (GroupX(gl_WorkGroupID) * 128u) + Thread(gl_LocalInvocationID);
}

static inline __attribute__((always_inline))
ulong WordAt(thread const ulong& start, thread const uint& index)
{
    return start + (ulong(index) * 4ul);
}

static inline __attribute__((always_inline))
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint FirstColumn(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) % 16u) * 2u;
}

static inline __attribute__((always_inline))
uint2 Load2(thread const ulong& at)
{
    return (reinterpret_cast<device TwoWords*>(at))->words;
}

static inline __attribute__((always_inline))
float FromBits(thread const uint& bits)
{
    return as_type<float>(bits);
}

static inline __attribute__((always_inline))
uint BitsOf(thread const float& x)
{
    return as_type<uint>(x);
}

static inline __attribute__((always_inline))
float Flush(thread const float& x)
{
    float param = x;
    uint bits = BitsOf(param);
    uint _0;
    if ((bits & 2139095040u) == 0u)
    {
        _0 = bits & 2147483648u;
    }
    else
    {
        _0 = bits;
    }
    uint param_1 = _0;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float Add(thread const float& a, thread const float& b)
{
    float _1;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _1 = Flush(param_2);
    }
    else
    {
        _1 = a + b;
    }
    return _1;
}

static inline __attribute__((always_inline))
float SumChains(thread const float& own, thread uint3& gl_LocalInvocationID, threadgroup float (&chains)[128])
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    chains[Thread(gl_LocalInvocationID)] = own;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint first = (Thread(gl_LocalInvocationID) / 16u) * 16u;
    float sum = chains[first];
    for (uint i = 1u; i < 16u; i++)
    {
        float param = sum;
        float param_1 = chains[first + i];
        sum = Add(param, param_1);
    }
    return sum;
}

static inline __attribute__((always_inline))
uint SplatBits(thread const uint& bits)
{
    return bits;
}

static inline __attribute__((always_inline))
uint BitsSub(thread const uint& a, thread const uint& b)
{
    return a - b;
}

static inline __attribute__((always_inline))
uint BitsXor(thread const uint& a, thread const uint& b)
{
    return a ^ b;
}

static inline __attribute__((always_inline))
float Negate(thread const float& x)
{
    float param = x;
    uint param_1 = 2147483648u;
    uint param_2 = BitsOf(param);
    uint param_3 = SplatBits(param_1);
    uint param_4 = BitsXor(param_2, param_3);
    return FromBits(param_4);
}

static inline __attribute__((always_inline))
float Splat(thread const float& value)
{
    return value;
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _2;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _2 = Flush(param_3);
    }
    else
    {
        _2 = fma(a, b, c);
    }
    return _2;
}

static inline __attribute__((always_inline))
float RefineReciprocal(thread const float& x, thread const float& guess)
{
    float param = x;
    float param_1 = 1.0f;
    float param_2 = Negate(param);
    float param_3 = guess;
    float param_4 = Splat(param_1);
    float param_5 = guess;
    float param_6 = Fma(param_2, param_3, param_4);
    float param_7 = guess;
    return Fma(param_5, param_6, param_7);
}

static inline __attribute__((always_inline))
float Reciprocal(thread const float& x)
{
    uint param = 2129859015u;
    float param_1 = x;
    uint param_2 = SplatBits(param);
    uint param_3 = BitsOf(param_1);
    uint param_4 = BitsSub(param_2, param_3);
    float guess = FromBits(param_4);
    float param_5 = x;
    float param_6 = guess;
    float param_7 = x;
    float param_8 = RefineReciprocal(param_5, param_6);
    float param_9 = x;
    float param_10 = RefineReciprocal(param_7, param_8);
    return RefineReciprocal(param_9, param_10);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _3;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _3 = Flush(param_2);
    }
    else
    {
        _3 = a * b;
    }
    return _3;
}

static inline __attribute__((always_inline))
float Divide(thread const float& a, thread const float& b)
{
    float param = b;
    float reciprocal = Reciprocal(param);
    float param_1 = a;
    float param_2 = reciprocal;
    float quotient = Mul(param_1, param_2);
    float param_3 = quotient;
    float param_4 = Negate(param_3);
    float param_5 = b;
    float param_6 = a;
    float param_7 = Fma(param_4, param_5, param_6);
    float param_8 = reciprocal;
    float param_9 = quotient;
    return Fma(param_7, param_8, param_9);
}

static inline __attribute__((always_inline))
float Sub(thread const float& a, thread const float& b)
{
    float _4;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _4 = Flush(param_2);
    }
    else
    {
        _4 = a - b;
    }
    return _4;
}

static inline __attribute__((always_inline))
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _5;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _5 = Flush(param) < Flush(param_1);
    }
    else
    {
        _5 = a < b;
    }
    return _5 ? yes : no;
}

static inline __attribute__((always_inline))
float IfInfinite(thread const float& x, thread const float& yes, thread const float& no)
{
    uint param = 2139095039u;
    uint param_1 = SplatBits(param);
    float param_2 = FromBits(param_1);
    float param_3 = x;
    float param_4 = yes;
    float param_5 = no;
    return IfLess(param_2, param_3, param_4, param_5);
}

static inline __attribute__((always_inline))
uint BitsHalved(thread const uint& bits)
{
    return bits >> uint(1);
}

static inline __attribute__((always_inline))
float RefineInverseSqrt(thread const float& x, thread const float& guess)
{
    float param = x;
    float param_1 = guess;
    float param_2 = Mul(param, param_1);
    float param_3 = 1.0f;
    float param_4 = Negate(param_2);
    float param_5 = guess;
    float param_6 = Splat(param_3);
    float error = Fma(param_4, param_5, param_6);
    float param_7 = 0.5f;
    float param_8 = Splat(param_7);
    float param_9 = guess;
    float param_10 = Mul(param_8, param_9);
    float param_11 = error;
    float param_12 = guess;
    return Fma(param_10, param_11, param_12);
}

static inline __attribute__((always_inline))
float InverseSqrt(thread const float& x)
{
    uint param = 1597463174u;
    float param_1 = x;
    uint param_2 = BitsOf(param_1);
    uint param_3 = SplatBits(param);
    uint param_4 = BitsHalved(param_2);
    uint param_5 = BitsSub(param_3, param_4);
    float guess = FromBits(param_5);
    float param_6 = x;
    float param_7 = guess;
    float param_8 = x;
    float param_9 = RefineInverseSqrt(param_6, param_7);
    float param_10 = x;
    float param_11 = RefineInverseSqrt(param_8, param_9);
    float refined = RefineInverseSqrt(param_10, param_11);
    float param_12 = 0.0f;
    float param_13 = x;
    float param_14 = Splat(param_12);
    float param_15 = refined;
    return IfInfinite(param_13, param_14, param_15);
}

static inline __attribute__((always_inline))
float InverseRms(thread const float& squares, thread const float& count, thread const float& eps)
{
    float param = squares;
    float param_1 = count;
    float param_2 = Divide(param, param_1);
    float param_3 = eps;
    float param_4 = squares;
    float param_5 = squares;
    float param_6 = Add(param_2, param_3);
    float param_7 = IfInfinite(param_4, param_5, param_6);
    return InverseSqrt(param_7);
}

static inline __attribute__((always_inline))
void Store2(thread const ulong& at, thread const uint2& words)
{
    (reinterpret_cast<device TwoWords*>(at))->words = words;
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float (&chains)[128])
{
    uint token = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / 16u;
    uint _6;
    if (token < constants.args.tokens)
    {
        _6 = constants.args.width;
    }
    else
    {
        _6 = 0u;
    }
    uint width = _6;
    RowsAt _7;
    _7.start = constants.args.x.start;
    _7.stride_bytes = constants.args.x.stride_bytes;
    RowsAt param = _7;
    uint param_1 = min(token, (constants.args.tokens - 1u));
    uint param_2 = 0u;
    ulong x = ValueAt(param, param_1, param_2);
    float sum = 0.0f;
    uint _8 = FirstColumn(gl_LocalInvocationID);
    for (uint column = _8; column < width; column += 32u)
    {
        ulong param_3 = x;
        uint param_4 = column;
        ulong param_5 = WordAt(param_3, param_4);
        uint2 pair = Load2(param_5);
        uint param_6 = pair.y;
        uint param_7 = pair.x;
        float param_8 = FromBits(param_7);
        float param_9 = sum;
        float param_10 = FromBits(param_6);
        float param_11 = Add(param_8, param_9);
        sum = Add(param_10, param_11);
    }
    float param_12 = sum;
    float _9 = SumChains(param_12, gl_LocalInvocationID, chains);
    float param_13 = _9;
    float param_14 = float(constants.args.width);
    float mean = Divide(param_13, param_14);
    float squares = 0.0f;
    uint _10 = FirstColumn(gl_LocalInvocationID);
    for (uint column_1 = _10; column_1 < width; column_1 += 32u)
    {
        ulong param_15 = x;
        uint param_16 = column_1;
        ulong param_17 = WordAt(param_15, param_16);
        uint2 pair_1 = Load2(param_17);
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 2u; i++)
        {
            uint param_18 = pair_1[i];
            float param_19 = FromBits(param_18);
            float param_20 = mean;
            float centred = Sub(param_19, param_20);
            float param_21 = centred;
            float param_22 = centred;
            float param_23 = squares;
            squares = Fma(param_21, param_22, param_23);
        }
    }
    float param_24 = squares;
    float _11 = SumChains(param_24, gl_LocalInvocationID, chains);
    float param_25 = _11;
    float param_26 = float(constants.args.width);
    float param_27 = constants.args.eps;
    float factor = InverseRms(param_25, param_26, param_27);
    uint _12 = FirstColumn(gl_LocalInvocationID);
    for (uint column_2 = _12; column_2 < width; column_2 += 32u)
    {
        ulong param_28 = x;
        uint param_29 = column_2;
        ulong param_30 = WordAt(param_28, param_29);
        uint2 pair_2 = Load2(param_30);
        ulong param_31 = constants.args.weight;
        uint param_32 = column_2;
        ulong param_33 = WordAt(param_31, param_32);
        uint2 weights = Load2(param_33);
        ulong param_34 = constants.args.bias0;
        uint param_35 = column_2;
        ulong param_36 = WordAt(param_34, param_35);
        uint2 biases = Load2(param_36);
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 2u; i_1++)
        {
            uint param_37 = pair_2[i_1];
            float param_38 = FromBits(param_37);
            float param_39 = mean;
            float param_40 = Sub(param_38, param_39);
            float param_41 = factor;
            float scaled = Mul(param_40, param_41);
            uint param_42 = weights[i_1];
            float param_43 = FromBits(param_42);
            float param_44 = scaled;
            uint param_45 = biases[i_1];
            float param_46 = Mul(param_43, param_44);
            float param_47 = FromBits(param_45);
            float param_48 = Add(param_46, param_47);
            pair_2[i_1] = BitsOf(param_48);
        }
        RowsAt _13;
        _13.start = constants.args.result.start;
        _13.stride_bytes = constants.args.result.stride_bytes;
        RowsAt param_49 = _13;
        uint param_50 = token;
        uint param_51 = column_2;
        ulong param_52 = ValueAt(param_49, param_50, param_51);
        uint2 param_53 = pair_2;
        Store2(param_52, param_53);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float chains[128];
    Main(constants, thread_id, group_id, chains);
}
