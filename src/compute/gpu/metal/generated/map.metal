// Generated from kernels/map.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct TwoWords;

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

constant bool kFlushes = FLUSHES;
constant uint kVariant0 = VARIANT_0;
constant bool _0 = (kVariant0 == 0u);

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct MapArguments
{
    RowsAt_1 x;
    RowsAt_1 result;
    uint tokens;
    uint width;
    uint kind;
    float gate_cap;
    float up_cap;
};

struct Constants
{
    MapArguments args;
};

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
uint2 Load2(thread const ulong& at)
{
    return (reinterpret_cast<device TwoWords*>(at))->words;
}

static inline __attribute__((always_inline))
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
uint RoundToBf16(thread const uint& bits)
{
    uint _1;
    if ((bits & 2147483647u) > 2139095040u)
    {
        _1 = 32704u;
    }
    else
    {
        _1 = ((bits + 32767u) + ((bits >> uint(16)) & 1u)) >> uint(16);
    }
    return _1;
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
    uint _2;
    if ((bits & 2139095040u) == 0u)
    {
        _2 = bits & 2147483648u;
    }
    else
    {
        _2 = bits;
    }
    uint param_1 = _2;
    return FromBits(param_1);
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
    bool _4;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _4 = Flush(param) < Flush(param_1);
    }
    else
    {
        _4 = a < b;
    }
    return _4 ? yes : no;
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _5;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _5 = Flush(param_3);
    }
    else
    {
        _5 = fma(a, b, c);
    }
    return _5;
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
float HyperbolicTangent(thread const float& x)
{
    float param = x;
    float param_1 = -2.0f;
    float param_2 = Magnitude(param);
    float param_3 = Splat(param_1);
    float param_4 = Mul(param_2, param_3);
    Exponential parts = SplitExp(param_4);
    float param_5 = 1.0f;
    float param_6 = parts.power;
    float param_7 = Splat(param_5);
    float param_8 = parts.power;
    float param_9 = parts.excess;
    float param_10 = Sub(param_6, param_7);
    float less_one = Fma(param_8, param_9, param_10);
    float param_11 = 2.0f;
    float param_12 = less_one;
    float param_13 = Splat(param_11);
    float param_14 = less_one;
    float param_15 = Add(param_12, param_13);
    float param_16 = Divide(param_14, param_15);
    float magnitude = Magnitude(param_16);
    float param_17 = magnitude;
    float param_18 = x;
    uint param_19 = 2147483648u;
    uint param_20 = BitsOf(param_18);
    uint param_21 = SplatBits(param_19);
    uint param_22 = BitsOf(param_17);
    uint param_23 = BitsAnd(param_20, param_21);
    uint param_24 = BitsXor(param_22, param_23);
    return FromBits(param_24);
}

static inline __attribute__((always_inline))
float SoftCap(thread const float& x, thread const float& cap)
{
    float param = cap;
    float param_1 = x;
    float param_2 = Reciprocal(param);
    float param_3 = Mul(param_1, param_2);
    float param_4 = cap;
    float param_5 = HyperbolicTangent(param_3);
    return Mul(param_4, param_5);
}

static inline __attribute__((always_inline))
float Situ(thread const float& gate, thread const float& up, thread const float& gate_cap, thread const float& up_cap)
{
    float param = gate;
    float param_1 = gate_cap;
    float param_2 = gate;
    float param_3 = SoftCap(param, param_1);
    float param_4 = Sigmoid(param_2);
    float param_5 = up;
    float param_6 = up_cap;
    float param_7 = Mul(param_3, param_4);
    float param_8 = SoftCap(param_5, param_6);
    return Mul(param_7, param_8);
}

static inline __attribute__((always_inline))
float ExactGelu(thread const float& x)
{
    float param = 14.0f;
    float param_1 = x;
    float param_2 = 14.0f;
    float param_3 = x;
    float param_4 = Splat(param);
    float param_5 = Magnitude(param_1);
    float param_6 = Splat(param_2);
    float param_7 = Magnitude(param_3);
    float a = IfLess(param_4, param_5, param_6, param_7);
    float param_8 = 0.25f;
    float param_9 = 1.0f;
    float param_10 = a;
    float param_11 = Splat(param_8);
    float param_12 = Splat(param_9);
    float param_13 = Fma(param_10, param_11, param_12);
    float t = Reciprocal(param_13);
    float param_14 = 0.026169359683990478515625f;
    float param_15 = -0.15490591526031494140625f;
    float param_16 = Splat(param_14);
    float param_17 = t;
    float param_18 = Splat(param_15);
    float fit = Fma(param_16, param_17, param_18);
    float param_19 = 0.3003018796443939208984375f;
    float param_20 = fit;
    float param_21 = t;
    float param_22 = Splat(param_19);
    fit = Fma(param_20, param_21, param_22);
    float param_23 = -0.21038727462291717529296875f;
    float param_24 = fit;
    float param_25 = t;
    float param_26 = Splat(param_23);
    fit = Fma(param_24, param_25, param_26);
    float param_27 = 0.204815208911895751953125f;
    float param_28 = fit;
    float param_29 = t;
    float param_30 = Splat(param_27);
    fit = Fma(param_28, param_29, param_30);
    float param_31 = 0.031677655875682830810546875f;
    float param_32 = fit;
    float param_33 = t;
    float param_34 = Splat(param_31);
    fit = Fma(param_32, param_33, param_34);
    float param_35 = 0.104053772985935211181640625f;
    float param_36 = fit;
    float param_37 = t;
    float param_38 = Splat(param_35);
    fit = Fma(param_36, param_37, param_38);
    float param_39 = 0.09847547113895416259765625f;
    float param_40 = fit;
    float param_41 = t;
    float param_42 = Splat(param_39);
    fit = Fma(param_40, param_41, param_42);
    float param_43 = 0.099799819290637969970703125f;
    float param_44 = fit;
    float param_45 = t;
    float param_46 = Splat(param_43);
    fit = Fma(param_44, param_45, param_46);
    float param_47 = -0.5f;
    float param_48 = a;
    float param_49 = Splat(param_47);
    float param_50 = Mul(param_48, param_49);
    float param_51 = a;
    float param_52 = Mul(param_50, param_51);
    float param_53 = t;
    float param_54 = fit;
    float param_55 = Exponentiate(param_52);
    float param_56 = Mul(param_53, param_54);
    float tail = Mul(param_55, param_56);
    float param_57 = 0.0f;
    float param_58 = 1.0f;
    float param_59 = Splat(param_58);
    float param_60 = tail;
    float param_61 = x;
    float param_62 = Splat(param_57);
    float param_63 = tail;
    float param_64 = Sub(param_59, param_60);
    float param_65 = x;
    float param_66 = IfLess(param_61, param_62, param_63, param_64);
    return Mul(param_65, param_66);
}

static inline __attribute__((always_inline))
float TanhGelu(thread const float& x)
{
    float param = 0.0447149984538555145263671875f;
    float param_1 = Splat(param);
    float param_2 = x;
    float param_3 = x;
    float param_4 = x;
    float param_5 = Mul(param_1, param_2);
    float param_6 = Mul(param_3, param_4);
    float param_7 = x;
    float bent = Fma(param_5, param_6, param_7);
    float param_8 = 1.5957691669464111328125f;
    float param_9 = Splat(param_8);
    float param_10 = bent;
    float param_11 = Mul(param_9, param_10);
    float param_12 = x;
    float param_13 = Sigmoid(param_11);
    return Mul(param_12, param_13);
}

static inline __attribute__((always_inline))
float Compute(thread const float& x, thread const float& old, constant Constants& constants)
{
    if (_0)
    {
        float param = old;
        float param_1 = x;
        return Add(param, param_1);
    }
    if (constants.args.kind == 4u)
    {
        float param_2 = old;
        return Sigmoid(param_2);
    }
    if (constants.args.kind == 5u)
    {
        float param_3 = x;
        float param_4 = old;
        float param_5 = Sigmoid(param_3);
        return Mul(param_4, param_5);
    }
    if (constants.args.kind == 6u)
    {
        float param_6 = old;
        float param_7 = Silu(param_6);
        float param_8 = x;
        return Mul(param_7, param_8);
    }
    if (constants.args.kind == 7u)
    {
        float param_9 = old;
        float param_10 = x;
        float param_11 = constants.args.gate_cap;
        float param_12 = constants.args.up_cap;
        return Situ(param_9, param_10, param_11, param_12);
    }
    float _8;
    if (constants.args.kind == 8u)
    {
        float param_13 = old;
        _8 = ExactGelu(param_13);
    }
    else
    {
        float param_14 = old;
        _8 = TanhGelu(param_14);
    }
    return _8;
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    uint first = ((GroupX(gl_WorkGroupID) * 128u) * 4u) + Thread(gl_LocalInvocationID);
    uint count = constants.args.tokens * constants.args.width;
    ulong places[4];
    uint2 operands[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint index = first + (i * 128u);
        uint token = index / constants.args.width;
        uint column = index % constants.args.width;
        RowsAt _9;
        _9.start = constants.args.result.start;
        _9.stride_bytes = constants.args.result.stride_bytes;
        RowsAt param = _9;
        uint param_1 = token;
        uint param_2 = column;
        places[i] = ValueAt(param, param_1, param_2);
        operands[i] = uint2(0u);
        bool _10 = index < count;
        bool _11;
        if (_10)
        {
            _11 = constants.args.kind == 2u;
        }
        else
        {
            _11 = _10;
        }
        if (_11)
        {
            RowsAt _12;
            _12.start = constants.args.x.start;
            _12.stride_bytes = constants.args.x.stride_bytes;
            RowsAt param_3 = _12;
            uint param_4 = token;
            uint param_5 = 2u * column;
            ulong param_6 = ValueAt(param_3, param_4, param_5);
            operands[i] = Load2(param_6);
        }
        else
        {
            bool _13 = index < count;
            bool _14;
            if (_13)
            {
                _14 = constants.args.kind != 1u;
            }
            else
            {
                _14 = _13;
            }
            if (_14)
            {
                RowsAt _15;
                _15.start = constants.args.x.start;
                _15.stride_bytes = constants.args.x.stride_bytes;
                RowsAt param_7 = _15;
                uint param_8 = token;
                uint param_9 = column;
                ulong param_10 = ValueAt(param_7, param_8, param_9);
                operands[i].x = Load(param_10);
                if (constants.args.kind != 0u)
                {
                    ulong param_11 = places[i];
                    operands[i].y = Load(param_11);
                }
            }
        }
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        if ((first + (i_1 * 128u)) >= count)
        {
            return;
        }
        uint word = operands[i_1].x;
        if (constants.args.kind == 2u)
        {
            uint param_12 = word;
            uint param_13 = operands[i_1].y;
            word = RoundToBf16(param_12) | (RoundToBf16(param_13) << uint(16));
        }
        else
        {
            if (constants.args.kind >= 3u)
            {
                uint param_14 = word;
                uint param_15 = operands[i_1].y;
                float param_16 = FromBits(param_14);
                float param_17 = FromBits(param_15);
                float param_18 = Compute(param_16, param_17, constants);
                word = BitsOf(param_18);
            }
        }
        ulong param_19 = places[i_1];
        uint param_20 = word;
        Store(param_19, param_20);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
