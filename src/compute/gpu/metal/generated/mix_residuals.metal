// Generated from kernels/mix_residuals.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct TwoWords;
struct FourWords;

struct Exponential
{
    float power;
    float excess;
};

struct RowsAt
{
    ulong start;
    ulong stride_bytes;
};

struct OneWord
{
    uint word;
};

struct TwoWords
{
    uint2 words;
};

struct FourWords
{
    uint4 words;
};

constant bool kFlushes = FLUSHES;

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct ResidualArguments
{
    ulong candidates;
    ulong probe;
    ulong scores;
    RowsAt_1 result;
    uint first_token;
    uint tokens;
    uint count;
    uint width;
    float eps;
};

struct Constants
{
    ResidualArguments args;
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
float FromBits(thread const uint& bits)
{
    return as_type<float>(bits);
}

static inline __attribute__((always_inline))
float MinusInfinity()
{
    uint param = 4286578688u;
    return FromBits(param);
}

static inline __attribute__((always_inline))
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
float LoadFloat(thread const ulong& at)
{
    ulong param = at;
    uint param_1 = Load(param);
    return FromBits(param_1);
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
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _1;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _1 = Flush(param) < Flush(param_1);
    }
    else
    {
        _1 = a < b;
    }
    return _1 ? yes : no;
}

static inline __attribute__((always_inline))
float Larger(thread const float& a, thread const float& b)
{
    float param = a;
    float param_1 = b;
    float param_2 = b;
    float param_3 = a;
    return IfLess(param, param_1, param_2, param_3);
}

static inline __attribute__((always_inline))
float Sub(thread const float& a, thread const float& b)
{
    float _2;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _2 = Flush(param_2);
    }
    else
    {
        _2 = a - b;
    }
    return _2;
}

static inline __attribute__((always_inline))
float Splat(thread const float& value)
{
    return value;
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _3;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _3 = Flush(param_3);
    }
    else
    {
        _3 = fma(a, b, c);
    }
    return _3;
}

static inline __attribute__((always_inline))
uint BitsToExponent(thread const uint& bits)
{
    return bits << uint(23);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _4;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _4 = Flush(param_2);
    }
    else
    {
        _4 = a * b;
    }
    return _4;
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
float Add(thread const float& a, thread const float& b)
{
    float _5;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _5 = Flush(param_2);
    }
    else
    {
        _5 = a + b;
    }
    return _5;
}

static inline __attribute__((always_inline))
uint2 Load2(thread const ulong& at)
{
    return (reinterpret_cast<device TwoWords*>(at))->words;
}

static inline __attribute__((always_inline))
ulong LoadAddress(thread const ulong& at)
{
    ulong param = at;
    uint2 words = Load2(param);
    return ulong(words.x) | (ulong(words.y) << ulong(32));
}

static inline __attribute__((always_inline))
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
ulong CandidateAt(thread const uint& candidate, thread const uint& token, thread const uint& column, constant Constants& constants)
{
    ulong param = constants.args.candidates;
    uint param_1 = 4u * candidate;
    ulong entry = WordAt(param, param_1);
    ulong param_2 = entry;
    ulong param_3 = entry;
    uint param_4 = 2u;
    ulong param_5 = WordAt(param_3, param_4);
    RowsAt rows = RowsAt{ LoadAddress(param_2), LoadAddress(param_5) };
    RowsAt param_6 = rows;
    uint param_7 = constants.args.first_token + token;
    uint param_8 = column;
    return ValueAt(param_6, param_7, param_8);
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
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
float4 Scaled(thread const float& factor, thread const float4& x)
{
    float param = factor;
    float param_1 = x.x;
    float param_2 = factor;
    float param_3 = x.y;
    float param_4 = factor;
    float param_5 = x.z;
    float param_6 = factor;
    float param_7 = x.w;
    return float4(Mul(param, param_1), Mul(param_2, param_3), Mul(param_4, param_5), Mul(param_6, param_7));
}

static inline __attribute__((always_inline))
float4 AddScaled(thread const float& factor, thread const float4& x, thread const float4& sum)
{
    float param = factor;
    float param_1 = x.x;
    float param_2 = sum.x;
    float param_3 = factor;
    float param_4 = x.y;
    float param_5 = sum.y;
    float param_6 = factor;
    float param_7 = x.z;
    float param_8 = sum.z;
    float param_9 = factor;
    float param_10 = x.w;
    float param_11 = sum.w;
    return float4(Fma(param, param_1, param_2), Fma(param_3, param_4, param_5), Fma(param_6, param_7, param_8), Fma(param_9, param_10, param_11));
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    uint token = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / (constants.args.width / 4u);
    uint column = (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) % (constants.args.width / 4u)) * 4u;
    if (token >= constants.args.tokens)
    {
        return;
    }
    ulong param = constants.args.scores;
    uint param_1 = token * constants.args.count;
    ulong scores = WordAt(param, param_1);
    float peak = MinusInfinity();
    for (uint i = 0u; i < constants.args.count; i++)
    {
        ulong param_2 = scores;
        uint param_3 = i;
        ulong param_4 = WordAt(param_2, param_3);
        float param_5 = peak;
        float param_6 = LoadFloat(param_4);
        peak = Larger(param_5, param_6);
    }
    float total = 0.0f;
    for (uint i_1 = 0u; i_1 < constants.args.count; i_1++)
    {
        ulong param_7 = scores;
        uint param_8 = i_1;
        ulong param_9 = WordAt(param_7, param_8);
        float param_10 = LoadFloat(param_9);
        float param_11 = peak;
        float param_12 = Sub(param_10, param_11);
        float param_13 = total;
        float param_14 = Exponentiate(param_12);
        total = Add(param_13, param_14);
    }
    float4 sum = float4(0.0f);
    float4 _6;
    for (uint i_2 = 0u; i_2 < constants.args.count; i_2++)
    {
        uint param_15 = i_2;
        uint param_16 = token;
        uint param_17 = column;
        ulong param_18 = CandidateAt(param_15, param_16, param_17, constants);
        float4 values = LoadFloats(param_18);
        ulong param_19 = scores;
        uint param_20 = i_2;
        ulong param_21 = WordAt(param_19, param_20);
        float param_22 = LoadFloat(param_21);
        float param_23 = peak;
        float param_24 = Sub(param_22, param_23);
        float param_25 = Exponentiate(param_24);
        float param_26 = total;
        float share = Divide(param_25, param_26);
        if (i_2 == 0u)
        {
            float param_27 = share;
            float4 param_28 = values;
            _6 = Scaled(param_27, param_28);
        }
        else
        {
            float param_29 = share;
            float4 param_30 = values;
            float4 param_31 = sum;
            _6 = AddScaled(param_29, param_30, param_31);
        }
        sum = _6;
    }
    RowsAt _7;
    _7.start = constants.args.result.start;
    _7.stride_bytes = constants.args.result.stride_bytes;
    RowsAt param_32 = _7;
    uint param_33 = constants.args.first_token + token;
    uint param_34 = column;
    ulong param_35 = ValueAt(param_32, param_33, param_34);
    float4 param_36 = sum;
    StoreFloats(param_35, param_36);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
