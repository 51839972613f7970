// Generated from kernels/kda_recurrence.comp by `python3 tools/metal/generate.py`. Do not edit.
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

struct KdaRecurrenceArguments
{
    RowsAt_1 steps;
    RowsAt_1 result;
    ulong state;
    uint tokens;
    uint width;
    uint head_dim;
    uint columns;
};

struct Constants
{
    KdaRecurrenceArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant uint kVariant1 = VARIANT_1;

static inline __attribute__((always_inline))
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
}

static inline __attribute__((always_inline))
uint GroupX(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.x;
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
float SumChains(thread const uint& first, threadgroup float (&chains)[256], constant Constants& constants)
{
    float sum = chains[first];
    for (uint i = 1u; i < (constants.args.head_dim / 32u); i++)
    {
        float param = sum;
        float param_1 = chains[first + (i * constants.args.columns)];
        sum = Add(param, param_1);
    }
    return sum;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float (&chains)[256])
{
    uint lane = Thread(gl_LocalInvocationID) % constants.args.columns;
    uint first_key = (Thread(gl_LocalInvocationID) / constants.args.columns) * 32u;
    uint column = (GroupX(gl_WorkGroupID) * constants.args.columns) + lane;
    bool _5 = first_key < constants.args.head_dim;
    bool _6;
    if (_5)
    {
        _6 = column < constants.args.head_dim;
    }
    else
    {
        _6 = _5;
    }
    bool exists = _6;
    if (!exists)
    {
        column = 0u;
        first_key = 0u;
    }
    uint head = GroupY(gl_WorkGroupID) * constants.args.head_dim;
    ulong param = constants.args.state;
    uint param_1 = ((head + first_key) * constants.args.head_dim) + column;
    ulong cells = WordAt(param, param_1);
    float state[32];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 32u; i++)
    {
        ulong param_2 = cells;
        uint param_3 = i * constants.args.head_dim;
        ulong param_4 = WordAt(param_2, param_3);
        state[i] = LoadFloat(param_4);
    }
    float4 decay[8];
    float4 k[8];
    float4 q[8];
    #pragma clang loop unroll(disable)
    for (uint token = 0u; token < constants.args.tokens; token++)
    {
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 8u; i_1++)
        {
            RowsAt _7;
            _7.start = constants.args.steps.start;
            _7.stride_bytes = constants.args.steps.stride_bytes;
            RowsAt param_5 = _7;
            uint param_6 = token;
            uint param_7 = ((3u * constants.args.width) + head) + first_key;
            ulong param_8 = ValueAt(param_5, param_6, param_7) + ulong(16u * i_1);
            decay[i_1] = LoadFloats(param_8);
            RowsAt _8;
            _8.start = constants.args.steps.start;
            _8.stride_bytes = constants.args.steps.stride_bytes;
            RowsAt param_9 = _8;
            uint param_10 = token;
            uint param_11 = (constants.args.width + head) + first_key;
            ulong param_12 = ValueAt(param_9, param_10, param_11) + ulong(16u * i_1);
            k[i_1] = LoadFloats(param_12);
            RowsAt _9;
            _9.start = constants.args.steps.start;
            _9.stride_bytes = constants.args.steps.stride_bytes;
            RowsAt param_13 = _9;
            uint param_14 = token;
            uint param_15 = head + first_key;
            ulong param_16 = ValueAt(param_13, param_14, param_15) + ulong(16u * i_1);
            q[i_1] = LoadFloats(param_16);
        }
        RowsAt _10;
        _10.start = constants.args.steps.start;
        _10.stride_bytes = constants.args.steps.stride_bytes;
        RowsAt param_17 = _10;
        uint param_18 = token;
        uint param_19 = ((2u * constants.args.width) + head) + column;
        ulong param_20 = ValueAt(param_17, param_18, param_19);
        float value = LoadFloat(param_20);
        RowsAt _11;
        _11.start = constants.args.steps.start;
        _11.stride_bytes = constants.args.steps.stride_bytes;
        RowsAt param_21 = _11;
        uint param_22 = token;
        uint param_23 = (4u * constants.args.width) + GroupY(gl_WorkGroupID);
        ulong param_24 = ValueAt(param_21, param_22, param_23);
        float beta = LoadFloat(param_24);
        float chain = 0.0f;
        #pragma clang loop unroll(full)
        for (uint i_2 = 0u; i_2 < 32u; i_2++)
        {
            float param_25 = decay[i_2 / 4u][i_2 % 4u];
            float param_26 = state[i_2];
            state[i_2] = Mul(param_25, param_26);
            float param_27 = k[i_2 / 4u][i_2 % 4u];
            float param_28 = state[i_2];
            float param_29 = chain;
            chain = Fma(param_27, param_28, param_29);
        }
        chains[Thread(gl_LocalInvocationID)] = chain;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint param_30 = lane;
        float param_31 = value;
        float param_32 = SumChains(param_30, chains, constants);
        float param_33 = beta;
        float param_34 = Sub(param_31, param_32);
        float error = Mul(param_33, param_34);
        chain = 0.0f;
        #pragma clang loop unroll(full)
        for (uint i_3 = 0u; i_3 < 32u; i_3++)
        {
            float param_35 = k[i_3 / 4u][i_3 % 4u];
            float param_36 = error;
            float param_37 = state[i_3];
            state[i_3] = Fma(param_35, param_36, param_37);
            float param_38 = q[i_3 / 4u][i_3 % 4u];
            float param_39 = state[i_3];
            float param_40 = chain;
            chain = Fma(param_38, param_39, param_40);
        }
        chains[128u + Thread(gl_LocalInvocationID)] = chain;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (exists && (first_key == 0u))
        {
            RowsAt _12;
            _12.start = constants.args.result.start;
            _12.stride_bytes = constants.args.result.stride_bytes;
            RowsAt param_41 = _12;
            uint param_42 = token;
            uint param_43 = head + column;
            uint param_44 = 128u + lane;
            ulong param_45 = ValueAt(param_41, param_42, param_43);
            float param_46 = SumChains(param_44, chains, constants);
            StoreFloat(param_45, param_46);
        }
    }
    if (!exists)
    {
        return;
    }
    #pragma clang loop unroll(full)
    for (uint i_4 = 0u; i_4 < 32u; i_4++)
    {
        ulong param_47 = constants.args.state;
        uint param_48 = (((head + first_key) + i_4) * constants.args.head_dim) + column;
        ulong param_49 = WordAt(param_47, param_48);
        float param_50 = state[i_4];
        StoreFloat(param_49, param_50);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float chains[256];
    Main(constants, thread_id, group_id, chains);
}
