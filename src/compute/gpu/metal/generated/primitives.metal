// Generated from kernels/primitives.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct FourWords;

struct Exponential
{
    float power;
    float excess;
};

struct FourWords
{
    uint4 words;
};

constant bool kFlushes = FLUSHES;

struct PrimitivesArguments
{
    ulong operands;
    ulong results;
};

struct Constants
{
    PrimitivesArguments args;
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
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
float FromBits(thread const uint& bits)
{
    return as_type<float>(bits);
}

static inline __attribute__((always_inline))
float4 FromBits4(thread const uint4& words)
{
    uint param = words.x;
    uint param_1 = words.y;
    uint param_2 = words.z;
    uint param_3 = words.w;
    return float4(FromBits(param), FromBits(param_1), FromBits(param_2), FromBits(param_3));
}

static inline __attribute__((always_inline))
float4 LoadFloats(thread const ulong& at)
{
    ulong param = at;
    uint4 param_1 = Load4(param);
    return FromBits4(param_1);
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
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _1;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _1 = Flush(param_3);
    }
    else
    {
        _1 = fma(a, b, c);
    }
    return _1;
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _2;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _2 = Flush(param_2);
    }
    else
    {
        _2 = a * b;
    }
    return _2;
}

static inline __attribute__((always_inline))
float Add(thread const float& a, thread const float& b)
{
    float _3;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _3 = Flush(param_2);
    }
    else
    {
        _3 = a + b;
    }
    return _3;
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
uint SplatBits(thread const uint& bits)
{
    return bits;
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
uint4 BitsOf4(thread const float4& values)
{
    float param = values.x;
    float param_1 = values.y;
    float param_2 = values.z;
    float param_3 = values.w;
    return uint4(BitsOf(param), BitsOf(param_1), BitsOf(param_2), BitsOf(param_3));
}

static inline __attribute__((always_inline))
void Store4(thread const ulong& at, thread const uint4& words)
{
    (reinterpret_cast<device FourWords*>(at))->words = words;
}

static inline __attribute__((always_inline))
void StoreFloats(thread const ulong& at, thread const float4& values)
{
    float4 param = values;
    ulong param_1 = at;
    uint4 param_2 = BitsOf4(param);
    Store4(param_1, param_2);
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
float Splat(thread const float& value)
{
    return value;
}

static inline __attribute__((always_inline))
uint BitsToExponent(thread const uint& bits)
{
    return bits << uint(23);
}

static inline __attribute__((always_inline))
Exponential SplitExp(thread const float& x)
{
    float param = -87.0f;
    float param_1 = 0.0f;
    float param_2 = 88.0f;
    float param_3 = 88.0f;
    float param_4 = Splat(param_2);
    float param_5 = x;
    float param_6 = Splat(param_3);
    float param_7 = x;
    float param_8 = x;
    float param_9 = Splat(param);
    float param_10 = Splat(param_1);
    float param_11 = IfLess(param_4, param_5, param_6, param_7);
    float clamped = IfLess(param_8, param_9, param_10, param_11);
    float param_12 = 12583039.0f;
    float rounder = Splat(param_12);
    float param_13 = 1.44269502162933349609375f;
    float param_14 = clamped;
    float param_15 = Splat(param_13);
    float param_16 = rounder;
    float rounded = Fma(param_14, param_15, param_16);
    float param_17 = rounded;
    float param_18 = rounder;
    float n = Sub(param_17, param_18);
    float param_19 = -1.4286067653301870450377464294434e-06f;
    float param_20 = -0.693145751953125f;
    float param_21 = n;
    float param_22 = Splat(param_20);
    float param_23 = clamped;
    float param_24 = n;
    float param_25 = Splat(param_19);
    float param_26 = Fma(param_21, param_22, param_23);
    float rest = Fma(param_24, param_25, param_26);
    float param_27 = 0.00019841270113829523324966430664062f;
    float param_28 = 0.001388888922519981861114501953125f;
    float param_29 = Splat(param_27);
    float param_30 = rest;
    float param_31 = Splat(param_28);
    float series = Fma(param_29, param_30, param_31);
    float param_32 = 0.008333333767950534820556640625f;
    float param_33 = series;
    float param_34 = rest;
    float param_35 = Splat(param_32);
    series = Fma(param_33, param_34, param_35);
    float param_36 = 0.0416666679084300994873046875f;
    float param_37 = series;
    float param_38 = rest;
    float param_39 = Splat(param_36);
    series = Fma(param_37, param_38, param_39);
    float param_40 = 0.16666667163372039794921875f;
    float param_41 = series;
    float param_42 = rest;
    float param_43 = Splat(param_40);
    series = Fma(param_41, param_42, param_43);
    float param_44 = 0.5f;
    float param_45 = series;
    float param_46 = rest;
    float param_47 = Splat(param_44);
    series = Fma(param_45, param_46, param_47);
    float param_48 = -87.0f;
    float param_49 = 0.0f;
    float param_50 = rounded;
    uint param_51 = BitsOf(param_50);
    uint param_52 = BitsToExponent(param_51);
    float param_53 = x;
    float param_54 = Splat(param_48);
    float param_55 = Splat(param_49);
    float param_56 = FromBits(param_52);
    float param_57 = rest;
    float param_58 = rest;
    float param_59 = series;
    float param_60 = Mul(param_57, param_58);
    float param_61 = rest;
    Exponential parts = Exponential{ IfLess(param_53, param_54, param_55, param_56), Fma(param_59, param_60, param_61) };
    return parts;
}

static inline __attribute__((always_inline))
float Exponentiate(thread const float& x)
{
    float param = x;
    Exponential parts = SplitExp(param);
    float param_1 = parts.power;
    float param_2 = parts.excess;
    float param_3 = parts.power;
    return Fma(param_1, param_2, param_3);
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    ulong param = constants.args.operands;
    uint param_1 = 4u * ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID);
    ulong param_2 = WordAt(param, param_1);
    float4 x = LoadFloats(param_2);
    ulong param_3 = constants.args.results;
    uint param_4 = 8u * ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID);
    ulong results = WordAt(param_3, param_4);
    float param_5 = x.x;
    float param_6 = x.y;
    float param_7 = x.z;
    float param_8 = x.x;
    float param_9 = x.w;
    float param_10 = Mul(param_8, param_9);
    float param_11 = x.z;
    float param_12 = x.x;
    float param_13 = x.z;
    float param_14 = x.y;
    float param_15 = x.z;
    float param_16 = Mul(param_14, param_15);
    float param_17 = x.y;
    float param_18 = x.z;
    float param_19 = Negate(param_16);
    ulong param_20 = results;
    float4 param_21 = float4(Fma(param_5, param_6, param_7), Add(param_10, param_11), Sub(param_12, param_13), Fma(param_17, param_18, param_19));
    StoreFloats(param_20, param_21);
    ulong param_22 = results;
    uint param_23 = 4u;
    float param_24 = x.x;
    float param_25 = x.z;
    float param_26 = x.x;
    float param_27 = x.z;
    float param_28 = 1.0f;
    float param_29 = 2.0f;
    float param_30 = x.w;
    float param_31 = x.z;
    float param_32 = x.w;
    float param_33 = 0.0f;
    ulong param_34 = WordAt(param_22, param_23);
    float4 param_35 = float4(Mul(param_24, param_25), IfLess(param_26, param_27, param_28, param_29), Exponentiate(param_30), Fma(param_31, param_32, param_33));
    StoreFloats(param_34, param_35);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
