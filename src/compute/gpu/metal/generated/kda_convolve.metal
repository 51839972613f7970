// Generated from kernels/kda_convolve.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;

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

constant bool kFlushes = FLUSHES;

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct KdaConvolveArguments
{
    RowsAt_1 projections[3];
    RowsAt_1 steps;
    ulong taps;
    ulong history;
    uint tokens;
    uint width;
    uint tap_count;
};

struct Constants
{
    KdaConvolveArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant bool kShiftsHistory = (kVariant0 != 0u);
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
uint GroupY(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.y;
}

static inline __attribute__((always_inline))
ulong WordAt(thread const ulong& start, thread const uint& index)
{
    return start + (ulong(index) * 4ul);
}

static inline __attribute__((always_inline))
ulong HistoryAt(thread const uint& index, thread const uint& channel, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    ulong param = constants.args.history;
    uint param_1 = (((GroupY(gl_WorkGroupID) * (constants.args.tap_count - 1u)) + index) * constants.args.width) + channel;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
uint LoadInput(thread const uint& index, thread const uint& channel, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    uint kept = constants.args.tap_count - 1u;
    ulong _0;
    if (index < kept)
    {
        uint param = index;
        uint param_1 = channel;
        _0 = HistoryAt(param, param_1, gl_WorkGroupID, constants);
    }
    else
    {
        uint _1 = GroupY(gl_WorkGroupID);
        RowsAt _2;
        _2.start = constants.args.projections[_1].start;
        _2.stride_bytes = constants.args.projections[_1].stride_bytes;
        RowsAt param_2 = _2;
        uint param_3 = index - kept;
        uint param_4 = channel;
        _0 = ValueAt(param_2, param_3, param_4);
    }
    ulong param_5 = _0;
    return Load(param_5);
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
}

static inline __attribute__((always_inline))
float FromBits(thread const uint& bits)
{
    return as_type<float>(bits);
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
    uint _3;
    if ((bits & 2139095040u) == 0u)
    {
        _3 = bits & 2147483648u;
    }
    else
    {
        _3 = bits;
    }
    uint param_1 = _3;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _4;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _4 = Flush(param_3);
    }
    else
    {
        _4 = fma(a, b, c);
    }
    return _4;
}

static inline __attribute__((always_inline))
uint SplatBits(thread const uint& bits)
{
    return bits;
}

static inline __attribute__((always_inline))
uint BitsAnd(thread const uint& a, thread const uint& b)
{
    return a & b;
}

static inline __attribute__((always_inline))
float Magnitude(thread const float& x)
{
    float param = x;
    uint param_1 = 2147483647u;
    uint param_2 = BitsOf(param);
    uint param_3 = SplatBits(param_1);
    uint param_4 = BitsAnd(param_2, param_3);
    return FromBits(param_4);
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
float Sub(thread const float& a, thread const float& b)
{
    float _6;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _6 = Flush(param_2);
    }
    else
    {
        _6 = a - b;
    }
    return _6;
}

static inline __attribute__((always_inline))
uint BitsToExponent(thread const uint& bits)
{
    return bits << uint(23);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _7;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _7 = Flush(param_2);
    }
    else
    {
        _7 = a * b;
    }
    return _7;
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
    float _8;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _8 = Flush(param_2);
    }
    else
    {
        _8 = a + b;
    }
    return _8;
}

static inline __attribute__((always_inline))
uint BitsSub(thread const uint& a, thread const uint& b)
{
    return a - b;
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
float Sigmoid(thread const float& x)
{
    float param = x;
    float param_1 = Magnitude(param);
    float param_2 = Negate(param_1);
    float small = Exponentiate(param_2);
    float param_3 = 0.0f;
    float param_4 = 1.0f;
    float param_5 = x;
    float param_6 = Splat(param_3);
    float param_7 = small;
    float param_8 = Splat(param_4);
    float param_9 = 1.0f;
    float param_10 = Splat(param_9);
    float param_11 = small;
    float param_12 = IfLess(param_5, param_6, param_7, param_8);
    float param_13 = Add(param_10, param_11);
    return Divide(param_12, param_13);
}

static inline __attribute__((always_inline))
float Silu(thread const float& x)
{
    float param = x;
    float param_1 = x;
    float param_2 = Sigmoid(param);
    return Mul(param_1, param_2);
}

static inline __attribute__((always_inline))
void StoreFloat(thread const ulong& at, thread const float& value)
{
    float param = value;
    ulong param_1 = at;
    uint param_2 = BitsOf(param);
    Store(param_1, param_2);
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    uint token = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / constants.args.width;
    uint channel = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) % constants.args.width;
    uint _9;
    if (kShiftsHistory)
    {
        _9 = 1u;
    }
    else
    {
        _9 = constants.args.tokens;
    }
    if (token >= _9)
    {
        return;
    }
    if (kShiftsHistory)
    {
        for (uint i = 0u; (i + 1u) < constants.args.tap_count; i++)
        {
            uint param = i;
            uint param_1 = channel;
            uint param_2 = constants.args.tokens + i;
            uint param_3 = channel;
            ulong param_4 = HistoryAt(param, param_1, gl_WorkGroupID, constants);
            uint param_5 = LoadInput(param_2, param_3, gl_WorkGroupID, constants);
            Store(param_4, param_5);
        }
    }
    else
    {
        float sum = 0.0f;
        for (uint tap = 0u; tap < constants.args.tap_count; tap++)
        {
            ulong param_6 = constants.args.taps;
            uint param_7 = (((GroupY(gl_WorkGroupID) * constants.args.tap_count) + tap) * constants.args.width) + channel;
            ulong weight = WordAt(param_6, param_7);
            ulong param_8 = weight;
            uint param_9 = token + tap;
            uint param_10 = channel;
            uint param_11 = LoadInput(param_9, param_10, gl_WorkGroupID, constants);
            float param_12 = LoadFloat(param_8);
            float param_13 = FromBits(param_11);
            float param_14 = sum;
            sum = Fma(param_12, param_13, param_14);
        }
        RowsAt _10;
        _10.start = constants.args.steps.start;
        _10.stride_bytes = constants.args.steps.stride_bytes;
        RowsAt param_15 = _10;
        uint param_16 = token;
        uint param_17 = (GroupY(gl_WorkGroupID) * constants.args.width) + channel;
        float param_18 = sum;
        ulong param_19 = ValueAt(param_15, param_16, param_17);
        float param_20 = Silu(param_18);
        StoreFloat(param_19, param_20);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
