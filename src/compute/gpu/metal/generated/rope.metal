// Generated from kernels/rope.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;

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

struct RopeArguments
{
    RowsAt_1 cos_sin;
    RowsAt_1 x;
    uint tokens;
    uint heads;
    uint head_dim;
    uint pairs;
};

struct Constants
{
    RopeArguments args;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    uint pair = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) % constants.args.pairs;
    uint head = (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / constants.args.pairs) % constants.args.heads;
    uint token = (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / constants.args.pairs) / constants.args.heads;
    if (token >= constants.args.tokens)
    {
        return;
    }
    RowsAt _4;
    _4.start = constants.args.cos_sin.start;
    _4.stride_bytes = constants.args.cos_sin.stride_bytes;
    RowsAt param = _4;
    uint param_1 = token;
    uint param_2 = 2u * pair;
    ulong param_3 = ValueAt(param, param_1, param_2);
    float cosine = LoadFloat(param_3);
    RowsAt _5;
    _5.start = constants.args.cos_sin.start;
    _5.stride_bytes = constants.args.cos_sin.stride_bytes;
    RowsAt param_4 = _5;
    uint param_5 = token;
    uint param_6 = (2u * pair) + 1u;
    ulong param_7 = ValueAt(param_4, param_5, param_6);
    float sine = LoadFloat(param_7);
    RowsAt _6;
    _6.start = constants.args.x.start;
    _6.stride_bytes = constants.args.x.stride_bytes;
    RowsAt param_8 = _6;
    uint param_9 = token;
    uint param_10 = ((head + 1u) * constants.args.head_dim) - (2u * (constants.args.pairs - pair));
    ulong at = ValueAt(param_8, param_9, param_10);
    ulong param_11 = at;
    float first = LoadFloat(param_11);
    ulong param_12 = at;
    uint param_13 = 1u;
    ulong param_14 = WordAt(param_12, param_13);
    float second = LoadFloat(param_14);
    float param_15 = first;
    float param_16 = cosine;
    float param_17 = second;
    float param_18 = sine;
    float param_19 = Mul(param_15, param_16);
    float param_20 = Mul(param_17, param_18);
    ulong param_21 = at;
    float param_22 = Sub(param_19, param_20);
    StoreFloat(param_21, param_22);
    ulong param_23 = at;
    uint param_24 = 1u;
    float param_25 = second;
    float param_26 = cosine;
    float param_27 = first;
    float param_28 = sine;
    float param_29 = Mul(param_25, param_26);
    float param_30 = Mul(param_27, param_28);
    ulong param_31 = WordAt(param_23, param_24);
    float param_32 = Add(param_29, param_30);
    StoreFloat(param_31, param_32);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
