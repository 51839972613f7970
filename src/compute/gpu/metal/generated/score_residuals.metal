// Generated from kernels/score_residuals.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct TwoWords;
struct FourWords;
struct OneWord;

struct RowsAt
{
    ulong start;
    ulong stride_bytes;
};

struct TwoWords
{
    uint2 words;
};

struct FourWords
{
    uint4 words;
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
uint GroupY(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.y;
}

static inline __attribute__((always_inline))
uint GroupX(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.x;
}

static inline __attribute__((always_inline))
ulong WordAt(thread const ulong& start, thread const uint& index)
{
    return start + (ulong(index) * 4ul);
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
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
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
void RunChains(thread const ulong& vector, thread const ulong& other, thread const uint& width, thread const uint& lanes, thread uint3& gl_LocalInvocationID, threadgroup uint2 (&pairs)[2048], threadgroup float (&chains)[128])
{
    uint lane = Thread(gl_LocalInvocationID) % lanes;
    uint first_pair = ((Thread(gl_LocalInvocationID) - lane) * 2u) * 4u;
    uint _2 = 16u * lanes;
    float sum = 0.0f;
    uint4 fetched[8];
    uint _3;
    uint2 _4;
    #pragma clang loop unroll(disable)
    for (uint chunk = _2, first = 0u; first < width; first += chunk)
    {
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 8u; i++)
        {
            uint column = min((first + (4u * (lane + ((i % 4u) * lanes)))), (width - 4u));
            ulong param = (i < 4u) ? vector : other;
            uint param_1 = column;
            ulong param_2 = WordAt(param, param_1);
            fetched[i] = Load4(param_2);
        }
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 8u; i_1++)
        {
            uint at = (((i_1 / 4u) * 1024u) + first_pair) + (2u * (lane + ((i_1 % 4u) * lanes)));
            pairs[at] = uint2(fetched[i_1].x, fetched[i_1].y);
            pairs[at + 1u] = uint2(fetched[i_1].z, fetched[i_1].w);
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (lane < 32u)
        {
            _3 = min(chunk, (width - first)) / 32u;
        }
        else
        {
            _3 = 0u;
        }
        uint groups = _3;
        for (uint group = 0u; group < groups; group++)
        {
            uint at_1 = (first_pair + (group * 16u)) + (lane % 16u);
            uint2 a = pairs[at_1];
            if (false)
            {
                _4 = a;
            }
            else
            {
                _4 = pairs[at_1 + ((lane / 16u) * 1024u)];
            }
            uint2 b = _4;
            uint param_3 = a.y;
            uint param_4 = b.y;
            uint param_5 = a.x;
            uint param_6 = b.x;
            float param_7 = FromBits(param_5);
            float param_8 = FromBits(param_6);
            float param_9 = sum;
            float param_10 = FromBits(param_3);
            float param_11 = FromBits(param_4);
            float param_12 = Fma(param_7, param_8, param_9);
            sum = Fma(param_10, param_11, param_12);
        }
        chains[Thread(gl_LocalInvocationID)] = sum;
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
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
float SumChains(thread const uint& first_thread, threadgroup float (&chains)[128])
{
    float sum = chains[first_thread];
    for (uint i = 1u; i < 16u; i++)
    {
        float param = sum;
        float param_1 = chains[first_thread + i];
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
    float _6;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _6 = Flush(param_2);
    }
    else
    {
        _6 = a * b;
    }
    return _6;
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
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _7;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _7 = Flush(param) < Flush(param_1);
    }
    else
    {
        _7 = a < b;
    }
    return _7 ? yes : no;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup uint2 (&pairs)[2048], threadgroup float (&chains)[128])
{
    uint param = GroupY(gl_WorkGroupID);
    uint param_1 = GroupX(gl_WorkGroupID);
    uint param_2 = 0u;
    ulong param_3 = CandidateAt(param, param_1, param_2, constants);
    ulong param_4 = constants.args.probe;
    uint param_5 = constants.args.width;
    uint param_6 = 128u;
    RunChains(param_3, param_4, param_5, param_6, gl_LocalInvocationID, pairs, chains);
    if (Thread(gl_LocalInvocationID) != 0u)
    {
        return;
    }
    uint param_7 = 0u;
    float param_8 = SumChains(param_7, chains);
    float param_9 = float(constants.args.width);
    float param_10 = constants.args.eps;
    float factor = InverseRms(param_8, param_9, param_10);
    ulong param_11 = constants.args.scores;
    uint param_12 = (GroupX(gl_WorkGroupID) * constants.args.count) + GroupY(gl_WorkGroupID);
    uint param_13 = 16u;
    float param_14 = SumChains(param_13, chains);
    float param_15 = factor;
    ulong param_16 = WordAt(param_11, param_12);
    float param_17 = Mul(param_14, param_15);
    StoreFloat(param_16, param_17);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup uint2 pairs[2048];
    threadgroup float chains[128];
    Main(constants, thread_id, group_id, pairs, chains);
}
