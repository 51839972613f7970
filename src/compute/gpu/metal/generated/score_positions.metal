// Generated from kernels/score_positions.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct TwoWords;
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

struct ScorePositionsArguments
{
    RowsAt_1 queries;
    RowsAt_1 gates;
    RowsAt_1 scores;
    ulong blocks;
    uint entry_words;
    uint key_word;
    uint heads;
    uint head_dim;
    uint is_bf16;
    uint first_position;
};

struct Constants
{
    ScorePositionsArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant uint kVariant1 = VARIANT_1;

static inline __attribute__((always_inline))
uint GroupY(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.y;
}

static inline __attribute__((always_inline))
uint GroupZ(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.z;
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
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
}

static inline __attribute__((always_inline))
uint FetchedKey(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) + (index * 128u)) / 8u;
}

static inline __attribute__((always_inline))
uint FetchedQuad(thread uint3& gl_LocalInvocationID)
{
    return Thread(gl_LocalInvocationID) % 8u;
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
uint4 FetchFour(thread const ulong& row, thread const uint& column, thread const bool& is_bf16)
{
    uint _0;
    if (is_bf16)
    {
        _0 = (column / 8u) * 4u;
    }
    else
    {
        _0 = column;
    }
    ulong param = row;
    uint param_1 = _0;
    ulong param_2 = WordAt(param, param_1);
    return Load4(param_2);
}

static inline __attribute__((always_inline))
uint FetchedHead(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) / 32u) * 8u) + index;
}

static inline __attribute__((always_inline))
uint FetchedTerm(thread uint3& gl_LocalInvocationID)
{
    return Thread(gl_LocalInvocationID) % 32u;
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
void Fetch(thread const uint& first_head, thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, thread ulong& first_key, thread uint& visible, constant Constants& constants, thread uint4 (&fetched_keys)[8], thread float (&fetched_queries)[8])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 8u; i++)
    {
        uint param = i;
        ulong param_1 = first_key;
        uint param_2 = min(FetchedKey(param, gl_LocalInvocationID), (visible - 1u)) * constants.args.entry_words;
        ulong key = WordAt(param_1, param_2);
        ulong param_3 = key;
        uint param_4 = (_step * 32u) + (4u * FetchedQuad(gl_LocalInvocationID));
        bool param_5 = constants.args.is_bf16 != 0u;
        fetched_keys[i] = FetchFour(param_3, param_4, param_5);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 8u; i_1++)
    {
        uint param_6 = i_1;
        uint head = min((first_head + FetchedHead(param_6, gl_LocalInvocationID)), (constants.args.heads - 1u));
        RowsAt _1;
        _1.start = constants.args.queries.start;
        _1.stride_bytes = constants.args.queries.stride_bytes;
        RowsAt param_7 = _1;
        uint param_8 = GroupX(gl_WorkGroupID);
        uint param_9 = ((head * constants.args.head_dim) + (_step * 32u)) + FetchedTerm(gl_LocalInvocationID);
        ulong param_10 = ValueAt(param_7, param_8, param_9);
        fetched_queries[i_1] = LoadFloat(param_10);
    }
}

static inline __attribute__((always_inline))
float FirstBf16(thread const uint& pair)
{
    uint param = pair << uint(16);
    return FromBits(param);
}

static inline __attribute__((always_inline))
float SecondBf16(thread const uint& pair)
{
    uint param = pair & 4294901760u;
    return FromBits(param);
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
float4 WidenFour(thread const uint4& words, thread const uint& column, thread const bool& is_bf16)
{
    uint _2;
    if ((column % 8u) == 0u)
    {
        _2 = words.x;
    }
    else
    {
        _2 = words.z;
    }
    uint first = _2;
    uint _3;
    if ((column % 8u) == 0u)
    {
        _3 = words.y;
    }
    else
    {
        _3 = words.w;
    }
    uint second = _3;
    float4 _4;
    if (is_bf16)
    {
        uint param = first;
        uint param_1 = first;
        uint param_2 = second;
        uint param_3 = second;
        _4 = float4(FirstBf16(param), SecondBf16(param_1), FirstBf16(param_2), SecondBf16(param_3));
    }
    else
    {
        uint4 param_4 = words;
        _4 = FromBits4(param_4);
    }
    return _4;
}

static inline __attribute__((always_inline))
void StoreKeys(thread const bool& is_bf16, thread uint3& gl_LocalInvocationID, thread uint4 (&fetched_keys)[8], threadgroup float4 (&key_quads)[1152])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 8u; i++)
    {
        uint param = i;
        uint4 param_1 = fetched_keys[i];
        uint param_2 = 4u * FetchedQuad(gl_LocalInvocationID);
        bool param_3 = is_bf16;
        key_quads[(FetchedKey(param, gl_LocalInvocationID) * 9u) + FetchedQuad(gl_LocalInvocationID)] = WidenFour(param_1, param_2, param_3);
    }
}

static inline __attribute__((always_inline))
void StoreFetched(thread uint3& gl_LocalInvocationID, constant Constants& constants, thread uint4 (&fetched_keys)[8], thread float (&fetched_queries)[8], threadgroup float4 (&key_quads)[1152], threadgroup float4 (&query_quads)[288])
{
    if (constants.args.is_bf16 != 0u)
    {
        bool param = true;
        StoreKeys(param, gl_LocalInvocationID, fetched_keys, key_quads);
    }
    else
    {
        bool param_1 = false;
        StoreKeys(param_1, gl_LocalInvocationID, fetched_keys, key_quads);
    }
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 8u; i += 4u)
    {
        uint param_2 = i;
        query_quads[(FetchedTerm(gl_LocalInvocationID) * 9u) + (FetchedHead(param_2, gl_LocalInvocationID) / 4u)] = float4(fetched_queries[i], fetched_queries[i + 1u], fetched_queries[i + 2u], fetched_queries[i + 3u]);
    }
}

static inline __attribute__((always_inline))
uint OwnChain(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) % 2u) + ((Thread(gl_LocalInvocationID) / 64u) * 2u);
}

static inline __attribute__((always_inline))
uint OwnKey(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) / 2u) % 32u) + (index * 32u);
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
    uint _5;
    if ((bits & 2139095040u) == 0u)
    {
        _5 = bits & 2147483648u;
    }
    else
    {
        _5 = bits;
    }
    uint param_1 = _5;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _6;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _6 = Flush(param_3);
    }
    else
    {
        _6 = fma(a, b, c);
    }
    return _6;
}

static inline __attribute__((always_inline))
void MultiplyQuad(thread const uint& quad, thread uint3& gl_LocalInvocationID, threadgroup float4 (&key_quads)[1152], threadgroup float4 (&query_quads)[288], thread float (&dots)[32])
{
    float4 keys[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param = i;
        keys[i] = key_quads[(OwnKey(param, gl_LocalInvocationID) * 9u) + quad];
    }
    float4 queries[2];
    uint _7;
    #pragma clang loop unroll(full)
    for (uint term = 0u; term < 4u; term++)
    {
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 2u; i_1++)
        {
            queries[i_1] = query_quads[((((4u * quad) + term) * 9u) + (2u * OwnChain(gl_LocalInvocationID))) + i_1];
        }
        #pragma clang loop unroll(full)
        for (uint i_2 = 0u; i_2 < 32u; i_2++)
        {
            uint key = i_2 / 8u;
            if ((key % 2u) == 0u)
            {
                _7 = i_2 % 8u;
            }
            else
            {
                _7 = 7u - (i_2 % 8u);
            }
            uint head = _7;
            uint at = (head * 4u) + key;
            float param_1 = queries[head / 4u][head % 4u];
            float param_2 = keys[key][term];
            float param_3 = dots[at];
            dots[at] = Fma(param_1, param_2, param_3);
        }
    }
}

static inline __attribute__((always_inline))
void MakeDots(thread const uint& first_head, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, thread ulong& first_key, thread uint& visible, constant Constants& constants, thread uint4 (&fetched_keys)[8], thread float (&fetched_queries)[8], threadgroup float4 (&key_quads)[1152], threadgroup float4 (&query_quads)[288], thread float (&dots)[32])
{
    uint param = first_head;
    uint param_1 = 0u;
    Fetch(param, param_1, gl_LocalInvocationID, gl_WorkGroupID, first_key, visible, constants, fetched_keys, fetched_queries);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 32u; i++)
    {
        dots[i] = 0.0f;
    }
    uint steps = constants.args.head_dim / 32u;
    #pragma clang loop unroll(disable)
    for (uint _step = 0u; _step < steps; _step++)
    {
        StoreFetched(gl_LocalInvocationID, constants, fetched_keys, fetched_queries, key_quads, query_quads);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint param_2 = first_head;
        uint param_3 = min((_step + 1u), (steps - 1u));
        Fetch(param_2, param_3, gl_LocalInvocationID, gl_WorkGroupID, first_key, visible, constants, fetched_keys, fetched_queries);
        if ((first_head + (OwnChain(gl_LocalInvocationID) * 8u)) < constants.args.heads)
        {
            #pragma clang loop unroll(full)
            for (uint quad = 0u; quad < 8u; quad++)
            {
                uint param_4 = quad;
                MultiplyQuad(param_4, gl_LocalInvocationID, key_quads, query_quads, dots);
            }
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
}

static inline __attribute__((always_inline))
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _8;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _8 = Flush(param) < Flush(param_1);
    }
    else
    {
        _8 = a < b;
    }
    return _8 ? yes : no;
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
void RunChains(thread const uint& first_head, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread float (&dots)[32], threadgroup float (&chains)[512])
{
    uint first = first_head + (OwnChain(gl_LocalInvocationID) * 8u);
    float gates[8];
    #pragma clang loop unroll(full)
    for (uint head = 0u; head < 8u; head++)
    {
        RowsAt _9;
        _9.start = constants.args.gates.start;
        _9.stride_bytes = constants.args.gates.stride_bytes;
        RowsAt param = _9;
        uint param_1 = GroupX(gl_WorkGroupID);
        uint param_2 = min((first + head), (constants.args.heads - 1u));
        ulong param_3 = ValueAt(param, param_1, param_2);
        gates[head] = LoadFloat(param_3);
    }
    #pragma clang loop unroll(full)
    for (uint key = 0u; key < 4u; key++)
    {
        float chain = 0.0f;
        #pragma clang loop unroll(full)
        for (uint head_1 = 0u; head_1 < 8u; head_1++)
        {
            float param_4 = dots[(head_1 * 4u) + key];
            float param_5 = 0.0f;
            float param_6 = gates[head_1];
            float param_7 = Larger(param_4, param_5);
            float param_8 = chain;
            float longer = Fma(param_6, param_7, param_8);
            chain = ((first + head_1) < constants.args.heads) ? longer : chain;
        }
        uint param_9 = key;
        chains[(OwnChain(gl_LocalInvocationID) * 128u) + OwnKey(param_9, gl_LocalInvocationID)] = chain;
    }
}

static inline __attribute__((always_inline))
float Add(thread const float& a, thread const float& b)
{
    float _10;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _10 = Flush(param_2);
    }
    else
    {
        _10 = a + b;
    }
    return _10;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float4 (&key_quads)[1152], threadgroup float4 (&query_quads)[288], threadgroup float (&chains)[512])
{
    uint first_position = (GroupY(gl_WorkGroupID) * 256u) + (GroupZ(gl_WorkGroupID) * 128u);
    uint end = (constants.args.first_position + GroupX(gl_WorkGroupID)) + 1u;
    ulong first_key;
    uint visible;
    uint4 fetched_keys[8];
    float fetched_queries[8];
    float dots[32];
    if (end <= first_position)
    {
        return;
    }
    visible = min((end - first_position), 128u);
    ulong param = constants.args.blocks;
    uint param_1 = 2u * GroupY(gl_WorkGroupID);
    ulong param_2 = WordAt(param, param_1);
    ulong param_3 = LoadAddress(param_2);
    uint param_4 = ((GroupZ(gl_WorkGroupID) * 128u) * constants.args.entry_words) + constants.args.key_word;
    first_key = WordAt(param_3, param_4);
    float score = 0.0f;
    float _11;
    #pragma clang loop unroll(disable)
    for (uint first_head = 0u; first_head < constants.args.heads; first_head += 32u)
    {
        uint param_5 = first_head;
        MakeDots(param_5, gl_LocalInvocationID, gl_WorkGroupID, first_key, visible, constants, fetched_keys, fetched_queries, key_quads, query_quads, dots);
        uint param_6 = first_head;
        RunChains(param_6, gl_LocalInvocationID, gl_WorkGroupID, constants, dots, chains);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 4u; i++)
        {
            uint head = first_head + (i * 8u);
            float chain = chains[(i * 128u) + Thread(gl_LocalInvocationID)];
            if (head < constants.args.heads)
            {
                if (head == 0u)
                {
                    _11 = chain;
                }
                else
                {
                    float param_7 = score;
                    float param_8 = chain;
                    _11 = Add(param_7, param_8);
                }
                score = _11;
            }
        }
    }
    if (Thread(gl_LocalInvocationID) < visible)
    {
        RowsAt _12;
        _12.start = constants.args.scores.start;
        _12.stride_bytes = constants.args.scores.stride_bytes;
        RowsAt param_9 = _12;
        uint param_10 = GroupX(gl_WorkGroupID);
        uint param_11 = first_position + Thread(gl_LocalInvocationID);
        ulong param_12 = ValueAt(param_9, param_10, param_11);
        float param_13 = score;
        StoreFloat(param_12, param_13);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float4 key_quads[1152];
    threadgroup float4 query_quads[288];
    threadgroup float chains[512];
    Main(constants, thread_id, group_id, key_quads, query_quads, chains);
}
