// Generated from kernels/kda_decay.comp by `python3 tools/metal/generate.py`. Do not edit.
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

struct KdaDecayArguments
{
    RowsAt_1 decay;
    RowsAt_1 beta;
    RowsAt_1 steps;
    ulong rates;
    ulong bias0;
    uint tokens;
    uint width;
    uint head_dim;
    uint is_bounded;
    float lower_bound;
};

struct Constants
{
    KdaDecayArguments args;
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
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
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
    bool _3;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _3 = Flush(param) < Flush(param_1);
    }
    else
    {
        _3 = a < b;
    }
    return _3 ? yes : no;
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
float Sub(thread const float& a, thread const float& b)
{
    float _5;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _5 = Flush(param_2);
    }
    else
    {
        _5 = a - b;
    }
    return _5;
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
float BoundedDecay(thread const float& s, thread const float& rate, thread const float& lower_bound)
{
    float param = rate;
    float param_1 = s;
    float param_2 = Mul(param, param_1);
    float param_3 = lower_bound;
    float param_4 = Sigmoid(param_2);
    float param_5 = Mul(param_3, param_4);
    return Exponentiate(param_5);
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
float Softplus(thread const float& x)
{
    float param = x;
    float param_1 = Magnitude(param);
    float param_2 = Negate(param_1);
    float small = Exponentiate(param_2);
    float param_3 = 2.0f;
    float param_4 = small;
    float param_5 = Splat(param_3);
    float param_6 = small;
    float param_7 = Add(param_4, param_5);
    float z = Divide(param_6, param_7);
    float param_8 = z;
    float param_9 = z;
    float square = Mul(param_8, param_9);
    float param_10 = 0.13333334028720855712890625f;
    float param_11 = 0.15384615957736968994140625f;
    float param_12 = Splat(param_10);
    float param_13 = square;
    float param_14 = Splat(param_11);
    float series = Fma(param_12, param_13, param_14);
    float param_15 = 0.181818187236785888671875f;
    float param_16 = series;
    float param_17 = square;
    float param_18 = Splat(param_15);
    series = Fma(param_16, param_17, param_18);
    float param_19 = 0.22222222387790679931640625f;
    float param_20 = series;
    float param_21 = square;
    float param_22 = Splat(param_19);
    series = Fma(param_20, param_21, param_22);
    float param_23 = 0.2857142984867095947265625f;
    float param_24 = series;
    float param_25 = square;
    float param_26 = Splat(param_23);
    series = Fma(param_24, param_25, param_26);
    float param_27 = 0.4000000059604644775390625f;
    float param_28 = series;
    float param_29 = square;
    float param_30 = Splat(param_27);
    series = Fma(param_28, param_29, param_30);
    float param_31 = 0.666666686534881591796875f;
    float param_32 = series;
    float param_33 = square;
    float param_34 = Splat(param_31);
    series = Fma(param_32, param_33, param_34);
    float param_35 = 2.0f;
    float param_36 = series;
    float param_37 = square;
    float param_38 = Splat(param_35);
    series = Fma(param_36, param_37, param_38);
    float param_39 = 0.0f;
    float param_40 = x;
    float param_41 = Splat(param_39);
    float param_42 = z;
    float param_43 = series;
    float param_44 = Larger(param_40, param_41);
    return Fma(param_42, param_43, param_44);
}

static inline __attribute__((always_inline))
float UnboundedDecay(thread const float& s, thread const float& rate)
{
    float param = rate;
    float param_1 = s;
    float param_2 = Negate(param);
    float param_3 = Softplus(param_1);
    float param_4 = Mul(param_2, param_3);
    return Exponentiate(param_4);
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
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
    if (token >= constants.args.tokens)
    {
        return;
    }
    RowsAt _6;
    _6.start = constants.args.decay.start;
    _6.stride_bytes = constants.args.decay.stride_bytes;
    RowsAt param = _6;
    uint param_1 = token;
    uint param_2 = channel;
    ulong param_3 = ValueAt(param, param_1, param_2);
    ulong param_4 = constants.args.bias0;
    uint param_5 = channel;
    ulong param_6 = WordAt(param_4, param_5);
    float param_7 = LoadFloat(param_3);
    float param_8 = LoadFloat(param_6);
    float s = Add(param_7, param_8);
    ulong param_9 = constants.args.rates;
    uint param_10 = channel / constants.args.head_dim;
    ulong param_11 = WordAt(param_9, param_10);
    float rate = LoadFloat(param_11);
    RowsAt _7;
    _7.start = constants.args.steps.start;
    _7.stride_bytes = constants.args.steps.stride_bytes;
    RowsAt param_12 = _7;
    uint param_13 = token;
    uint param_14 = (3u * constants.args.width) + channel;
    float _8;
    if (constants.args.is_bounded != 0u)
    {
        float param_15 = s;
        float param_16 = rate;
        float param_17 = constants.args.lower_bound;
        _8 = BoundedDecay(param_15, param_16, param_17);
    }
    else
    {
        float param_18 = s;
        float param_19 = rate;
        _8 = UnboundedDecay(param_18, param_19);
    }
    ulong param_20 = ValueAt(param_12, param_13, param_14);
    float param_21 = _8;
    StoreFloat(param_20, param_21);
    if (channel >= (constants.args.width / constants.args.head_dim))
    {
        return;
    }
    RowsAt _9;
    _9.start = constants.args.steps.start;
    _9.stride_bytes = constants.args.steps.stride_bytes;
    RowsAt param_22 = _9;
    uint param_23 = token;
    uint param_24 = (4u * constants.args.width) + channel;
    RowsAt _10;
    _10.start = constants.args.beta.start;
    _10.stride_bytes = constants.args.beta.stride_bytes;
    RowsAt param_25 = _10;
    uint param_26 = token;
    uint param_27 = channel;
    ulong param_28 = ValueAt(param_25, param_26, param_27);
    float param_29 = LoadFloat(param_28);
    ulong param_30 = ValueAt(param_22, param_23, param_24);
    float param_31 = Sigmoid(param_29);
    StoreFloat(param_30, param_31);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
