// Generated from kernels/sum_experts.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct FourWords;

struct RowsAt
{
    ulong start;
    ulong stride_bytes;
};

struct OneWord
{
    uint word;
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

struct SumExpertsArguments
{
    RowsAt_1 outputs;
    RowsAt_1 result;
    ulong weights;
    uint tokens;
    uint width;
    uint top_k;
};

struct Constants
{
    SumExpertsArguments args;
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
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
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
float Mul(thread const float& a, thread const float& b)
{
    float _1;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _1 = Flush(param_2);
    }
    else
    {
        _1 = a * b;
    }
    return _1;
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
    uint first = token * constants.args.top_k;
    ulong param = constants.args.weights;
    uint param_1 = first;
    ulong param_2 = WordAt(param, param_1);
    RowsAt _3;
    _3.start = constants.args.outputs.start;
    _3.stride_bytes = constants.args.outputs.stride_bytes;
    RowsAt param_3 = _3;
    uint param_4 = first;
    uint param_5 = column;
    ulong param_6 = ValueAt(param_3, param_4, param_5);
    float param_7 = LoadFloat(param_2);
    float4 param_8 = LoadFloats(param_6);
    float4 sum = Scaled(param_7, param_8);
    uint _4 = first + 1u;
    for (uint choice = _4; choice < (first + constants.args.top_k); choice++)
    {
        ulong param_9 = constants.args.weights;
        uint param_10 = choice;
        ulong param_11 = WordAt(param_9, param_10);
        RowsAt _5;
        _5.start = constants.args.outputs.start;
        _5.stride_bytes = constants.args.outputs.stride_bytes;
        RowsAt param_12 = _5;
        uint param_13 = choice;
        uint param_14 = column;
        ulong param_15 = ValueAt(param_12, param_13, param_14);
        float param_16 = LoadFloat(param_11);
        float4 param_17 = LoadFloats(param_15);
        float4 param_18 = sum;
        sum = AddScaled(param_16, param_17, param_18);
    }
    RowsAt _6;
    _6.start = constants.args.result.start;
    _6.stride_bytes = constants.args.result.stride_bytes;
    RowsAt param_19 = _6;
    uint param_20 = token;
    uint param_21 = column;
    ulong param_22 = ValueAt(param_19, param_20, param_21);
    float4 param_23 = sum;
    StoreFloats(param_22, param_23);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
