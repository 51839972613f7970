// Generated from kernels/attention_scores.comp by `python3 tools/metal/generate.py`. Do not edit.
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

struct AttentionArguments
{
    RowsAt_1 queries;
    RowsAt_1 result;
    ulong blocks;
    ulong keys;
    ulong values;
    ulong chosen;
    ulong scratch;
    uint key_words;
    uint value_words;
    uint chosen_words;
    uint heads;
    uint key_dim;
    uint value_dim;
    uint is_bf16;
    uint first_query;
    uint query_count;
    uint first_block;
    uint block_count;
    uint first_position;
    uint is_causal;
    float scale;
};

struct Constants
{
    AttentionArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant bool kHasLists = (kVariant0 == 1u);
constant bool _0 = (!kHasLists);
constant uint kOwnHeads = kHasLists ? 6u : 8u;
constant bool _1 = (!kHasLists);
constant uint kVariant1 = VARIANT_1;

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
uint QueryNumber(thread const uint& query, constant Constants& constants)
{
    return constants.args.first_query + min(query, (constants.args.query_count - 1u));
}

static inline __attribute__((always_inline))
uint DivideUp(thread const uint& a, thread const uint& b)
{
    return ((a + b) - 1u) / b;
}

static inline __attribute__((always_inline))
uint TokenQueries(constant Constants& constants)
{
    uint _2;
    if (kHasLists)
    {
        uint param = constants.args.heads;
        uint param_1 = 48u;
        _2 = DivideUp(param, param_1) * 64u;
    }
    else
    {
        _2 = constants.args.heads;
    }
    return _2;
}

static inline __attribute__((always_inline))
uint TokenOf(thread const uint& query, constant Constants& constants)
{
    uint param = query;
    return QueryNumber(param, constants) / TokenQueries(constants);
}

static inline __attribute__((always_inline))
uint PositionsOf(thread const uint& query, constant Constants& constants)
{
    uint _3;
    if (kHasLists)
    {
        _3 = 0u;
    }
    else
    {
        uint param = query;
        _3 = constants.args.is_causal * TokenOf(param, constants);
    }
    return (constants.args.first_position + _3) + 1u;
}

static inline __attribute__((always_inline))
uint Visible(thread const uint& query, thread const uint& block, constant Constants& constants)
{
    uint start = (constants.args.first_block + block) * 256u;
    uint param = query;
    return min((max(PositionsOf(param, constants), start) - start), 256u);
}

static inline __attribute__((always_inline))
uint GroupZ(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.z;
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
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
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
ulong RowOf(thread const ulong& start, thread const uint& stride_words, thread const uint& tile, thread const uint& block, thread const uint& place, constant Constants& constants)
{
    uint position = ((constants.args.first_block + block) * 256u) + place;
    if (kHasLists)
    {
        RowsAt lists = RowsAt{ constants.args.chosen, ulong(constants.args.chosen_words) * 4ul };
        uint param = tile * 64u;
        RowsAt param_1 = lists;
        uint param_2 = TokenOf(param, constants);
        uint param_3 = position;
        ulong param_4 = ValueAt(param_1, param_2, param_3);
        position = Load(param_4);
        if (position == 4294967295u)
        {
            return start;
        }
    }
    RowsAt rows = RowsAt{ start, ulong(stride_words) * 4ul };
    if (constants.args.blocks == 0ul)
    {
        RowsAt param_5 = rows;
        uint param_6 = position;
        uint param_7 = 0u;
        return ValueAt(param_5, param_6, param_7);
    }
    ulong param_8 = constants.args.blocks;
    uint param_9 = (position / 256u) * 2u;
    ulong param_10 = WordAt(param_8, param_9);
    rows.start = LoadAddress(param_10);
    RowsAt param_11 = rows;
    uint param_12 = position % 256u;
    uint param_13 = 0u;
    return ValueAt(param_11, param_12, param_13);
}

static inline __attribute__((always_inline))
uint FetchedToken(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) / 8u) * 4u) + index;
}

static inline __attribute__((always_inline))
uint HeadOf(thread const uint& query, constant Constants& constants)
{
    uint param = query;
    uint place = QueryNumber(param, constants) % TokenQueries(constants);
    if (_0)
    {
        return place;
    }
    uint _4;
    if ((place % 8u) < kOwnHeads)
    {
        _4 = ((place / 8u) * kOwnHeads) + (place % 8u);
    }
    else
    {
        _4 = constants.args.heads;
    }
    return _4;
}

static inline __attribute__((always_inline))
ulong HeadAt(thread const RowsAt& rows, thread const uint& query, thread const uint& head_dim, constant Constants& constants)
{
    uint param = query;
    uint param_1 = query;
    RowsAt param_2 = rows;
    uint param_3 = TokenOf(param, constants);
    uint param_4 = min(HeadOf(param_1, constants), (constants.args.heads - 1u)) * head_dim;
    return ValueAt(param_2, param_3, param_4);
}

static inline __attribute__((always_inline))
uint FirstFetchedKey(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) / 4u) * 4u;
}

static inline __attribute__((always_inline))
void FetchTokenRows(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint2 (&fetched_tokens)[4], thread ulong (&token_rows)[4])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        ulong param = token_rows[i];
        uint param_1 = (_step * 16u) + ((Thread(gl_LocalInvocationID) % 8u) * 2u);
        ulong param_2 = WordAt(param, param_1);
        fetched_tokens[i] = Load2(param_2);
    }
}

static inline __attribute__((always_inline))
uint FirstFetchedTerm(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) % 4u) * 4u;
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
uint4 FetchFour(thread const ulong& row, thread const uint& column, thread const bool& is_bf16)
{
    uint _5;
    if (is_bf16)
    {
        _5 = (column / 8u) * 4u;
    }
    else
    {
        _5 = column;
    }
    ulong param = row;
    uint param_1 = _5;
    ulong param_2 = WordAt(param, param_1);
    return Load4(param_2);
}

static inline __attribute__((always_inline))
void Fetch(thread const uint& _step, thread uint3& gl_LocalInvocationID, constant Constants& constants, thread uint2 (&fetched_tokens)[4], thread ulong (&token_rows)[4], thread uint4 (&fetched_outputs)[4], thread ulong (&key_rows)[4])
{
    uint param = _step;
    FetchTokenRows(param, gl_LocalInvocationID, fetched_tokens, token_rows);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        ulong param_1 = key_rows[i];
        uint param_2 = (_step * 16u) + FirstFetchedTerm(gl_LocalInvocationID);
        bool param_3 = constants.args.is_bf16 != 0u;
        fetched_outputs[i] = FetchFour(param_1, param_2, param_3);
    }
}

static inline __attribute__((always_inline))
void ClearSums(thread float4 (&sums)[16])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 16u; i++)
    {
        sums[i] = float4(0.0f);
    }
}

static inline __attribute__((always_inline))
uint FirstToken(thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) % 2u) + ((Thread(gl_LocalInvocationID) / 32u) * 2u)) * 8u;
}

static inline __attribute__((always_inline))
bool Exists(thread const uint& query, constant Constants& constants)
{
    bool _6 = query < constants.args.query_count;
    bool _7;
    if (_6)
    {
        bool _8;
        if (!_1)
        {
            uint param = query;
            _8 = HeadOf(param, constants) < constants.args.heads;
        }
        else
        {
            _8 = _1;
        }
        _7 = _8;
    }
    else
    {
        _7 = _6;
    }
    return _7;
}

static inline __attribute__((always_inline))
uint FirstOutput(thread const uint& quad, thread uint3& gl_LocalInvocationID)
{
    return (((Thread(gl_LocalInvocationID) / 2u) % 16u) + (quad * 16u)) * 4u;
}

static inline __attribute__((always_inline))
uint PositionOf(thread const uint& index, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID)
{
    uint param = index / 4u;
    return ((GroupZ(gl_WorkGroupID) * 128u) + FirstOutput(param, gl_LocalInvocationID)) + (index % 4u);
}

static inline __attribute__((always_inline))
uint TokenTerm(thread const uint& _step, thread const uint& term)
{
    return (((_step % 2u) * 264u) + (term * 16u)) + (term / 2u);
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
void StoreTokenRows(thread const uint& _step, thread uint3& gl_LocalInvocationID, threadgroup float4 (&token_terms)[528], thread uint2 (&fetched_tokens)[4])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        uint param = _step;
        uint param_1 = ((Thread(gl_LocalInvocationID) % 8u) * 2u) + i;
        uint4 param_2 = uint4(fetched_tokens[0][i], fetched_tokens[1][i], fetched_tokens[2][i], fetched_tokens[3][i]);
        token_terms[TokenTerm(param, param_1) + (Thread(gl_LocalInvocationID) / 8u)] = FromBits4(param_2);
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
float4 WidenFour(thread const uint4& words, thread const uint& column, thread const bool& is_bf16)
{
    uint _9;
    if ((column % 8u) == 0u)
    {
        _9 = words.x;
    }
    else
    {
        _9 = words.z;
    }
    uint first = _9;
    uint _10;
    if ((column % 8u) == 0u)
    {
        _10 = words.y;
    }
    else
    {
        _10 = words.w;
    }
    uint second = _10;
    float4 _11;
    if (is_bf16)
    {
        uint param = first;
        uint param_1 = first;
        uint param_2 = second;
        uint param_3 = second;
        _11 = float4(FirstBf16(param), SecondBf16(param_1), FirstBf16(param_2), SecondBf16(param_3));
    }
    else
    {
        uint4 param_4 = words;
        _11 = FromBits4(param_4);
    }
    return _11;
}

static inline __attribute__((always_inline))
uint OutputTerm(thread const uint& _step, thread const uint& term)
{
    return (((_step % 2u) * 520u) + (term * 32u)) + ((term / 4u) * 2u);
}

static inline __attribute__((always_inline))
void StoreKeys(thread const uint& _step, thread uint3& gl_LocalInvocationID, constant Constants& constants, threadgroup float4 (&output_terms)[1040], thread uint4 (&fetched_outputs)[4])
{
    float4 keys[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint4 param = fetched_outputs[i];
        uint param_1 = FirstFetchedTerm(gl_LocalInvocationID);
        bool param_2 = constants.args.is_bf16 != 0u;
        keys[i] = WidenFour(param, param_1, param_2);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        uint param_3 = _step;
        uint param_4 = FirstFetchedTerm(gl_LocalInvocationID) + i_1;
        output_terms[OutputTerm(param_3, param_4) + (FirstFetchedKey(gl_LocalInvocationID) / 4u)] = float4(keys[0][i_1], keys[1][i_1], keys[2][i_1], keys[3][i_1]);
    }
}

static inline __attribute__((always_inline))
void ReadTerm(thread const uint& _step, thread const uint& term, thread uint3& gl_LocalInvocationID, thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[528], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1040])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        uint param = _step;
        uint param_1 = term;
        token_factors[i] = token_terms[(TokenTerm(param, param_1) + (FirstToken(gl_LocalInvocationID) / 4u)) + i];
        uint param_2 = _step;
        uint param_3 = term;
        uint param_4 = i;
        output_factors[i] = output_terms[OutputTerm(param_2, param_3) + (FirstOutput(param_4, gl_LocalInvocationID) / 4u)];
    }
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
    uint _12;
    if ((bits & 2139095040u) == 0u)
    {
        _12 = bits & 2147483648u;
    }
    else
    {
        _12 = bits;
    }
    uint param_1 = _12;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _13;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _13 = Flush(param_3);
    }
    else
    {
        _13 = fma(a, b, c);
    }
    return _13;
}

static inline __attribute__((always_inline))
void AddProduct(thread const uint& token, thread const uint& column, thread float4 (&sums)[16], thread float4 (&token_factors)[2], thread float4 (&output_factors)[2])
{
    uint quad = (2u * token) + (column / 4u);
    float param = token_factors[token / 4u][token % 4u];
    float param_1 = output_factors[column / 4u][column % 4u];
    float param_2 = sums[quad][column % 4u];
    sums[quad][column % 4u] = Fma(param, param_1, param_2);
}

static inline __attribute__((always_inline))
void MultiplyTerm(thread const uint& _step, thread const uint& term, thread const uint& tokens, thread uint3& gl_LocalInvocationID, thread float4 (&sums)[16], thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[528], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1040])
{
    uint param = _step;
    uint param_1 = term;
    ReadTerm(param, param_1, gl_LocalInvocationID, token_factors, token_terms, output_factors, output_terms);
    uint _14;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 64u; i++)
    {
        if (((i / 8u) % 2u) == 0u)
        {
            _14 = i % 8u;
        }
        else
        {
            _14 = 7u - (i % 8u);
        }
        uint token = _14;
        if (token < tokens)
        {
            uint param_2 = token;
            uint param_3 = i / 8u;
            AddProduct(param_2, param_3, sums, token_factors, output_factors);
        }
    }
}

static inline __attribute__((always_inline))
void MultiplyStep(thread const uint& _step, thread const uint& tokens, thread uint3& gl_LocalInvocationID, thread float4 (&sums)[16], thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[528], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1040])
{
    #pragma clang loop unroll(full)
    for (uint term = 0u; term < 16u; term++)
    {
        uint param = _step;
        uint param_1 = term;
        uint param_2 = tokens;
        MultiplyTerm(param, param_1, param_2, gl_LocalInvocationID, sums, token_factors, token_terms, output_factors, output_terms);
    }
}

static inline __attribute__((always_inline))
ulong CellOf(thread const uint& tile, thread const uint& block, constant Constants& constants)
{
    uint cell = (tile * constants.args.block_count) + block;
    ulong param = constants.args.scratch;
    uint param_1 = ((constants.args.query_count * constants.args.value_dim) / 2u) + ((cell * (260u + constants.args.value_dim)) * 64u);
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _15;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _15 = Flush(param_2);
    }
    else
    {
        _15 = a * b;
    }
    return _15;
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
ulong EntryAt(thread const ulong& cell, thread const uint& entry, thread const uint& place)
{
    ulong param = cell;
    uint param_1 = (entry * 64u) + place;
    return WordAt(param, param_1);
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
void WriteScores(thread const ulong& cell, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread float4 (&sums)[16])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 16u; i++)
    {
        float param = constants.args.scale;
        float4 param_1 = sums[i];
        sums[i] = Scaled(param, param_1);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 16u; i_1++)
    {
        uint index = i_1 / 2u;
        uint first = ((i_1 % 2u) * 8u) + (index / 4u);
        uint param_2 = index;
        ulong param_3 = cell;
        uint param_4 = PositionOf(param_2, gl_LocalInvocationID, gl_WorkGroupID);
        uint param_5 = FirstToken(gl_LocalInvocationID) + ((i_1 % 2u) * 4u);
        ulong param_6 = EntryAt(param_3, param_4, param_5);
        float4 param_7 = float4(sums[first][index % 4u], sums[first + 2u][index % 4u], sums[first + 4u][index % 4u], sums[first + 6u][index % 4u]);
        StoreFloats(param_6, param_7);
    }
}

static inline __attribute__((always_inline))
float MinusInfinity()
{
    uint param = 4286578688u;
    return FromBits(param);
}

static inline __attribute__((always_inline))
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _16;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _16 = Flush(param) < Flush(param_1);
    }
    else
    {
        _16 = a < b;
    }
    return _16 ? yes : no;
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
void WritePeaks(thread const ulong& cell, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread float4 (&sums)[16], threadgroup float (&peaks)[1024])
{
    #pragma clang loop unroll(full)
    for (uint token = 0u; token < 8u; token++)
    {
        uint param = ((GroupX(gl_WorkGroupID) * 64u) + FirstToken(gl_LocalInvocationID)) + token;
        uint param_1 = GroupY(gl_WorkGroupID);
        uint visible = Visible(param, param_1, constants);
        float peak = MinusInfinity();
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 8u; i++)
        {
            uint param_2 = i;
            if (PositionOf(param_2, gl_LocalInvocationID, gl_WorkGroupID) < visible)
            {
                float param_3 = peak;
                float param_4 = sums[(2u * token) + (i / 4u)][i % 4u];
                peak = Larger(param_3, param_4);
            }
        }
        uint param_5 = 0u;
        peaks[((FirstToken(gl_LocalInvocationID) + token) * 16u) + (FirstOutput(param_5, gl_LocalInvocationID) / 4u)] = peak;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (Thread(gl_LocalInvocationID) >= 64u)
    {
        return;
    }
    float peak_1 = MinusInfinity();
    for (uint i_1 = 0u; i_1 < 16u; i_1++)
    {
        float param_6 = peak_1;
        float param_7 = peaks[(Thread(gl_LocalInvocationID) * 16u) + (((Thread(gl_LocalInvocationID) / 2u) + i_1) % 16u)];
        peak_1 = Larger(param_6, param_7);
    }
    ulong param_8 = cell;
    uint param_9 = 256u + GroupZ(gl_WorkGroupID);
    uint param_10 = Thread(gl_LocalInvocationID);
    ulong param_11 = EntryAt(param_8, param_9, param_10);
    float param_12 = peak_1;
    StoreFloat(param_11, param_12);
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float4 (&token_terms)[528], threadgroup float4 (&output_terms)[1040], threadgroup float (&peaks)[1024], threadgroup ulong (&all_key_rows)[128])
{
    uint first_query = GroupX(gl_WorkGroupID) * 64u;
    uint param = (first_query + 64u) - 1u;
    uint param_1 = GroupY(gl_WorkGroupID);
    uint visible = Visible(param, param_1, constants);
    float4 sums[16];
    float4 token_factors[2];
    float4 output_factors[2];
    uint2 fetched_tokens[4];
    ulong token_rows[4];
    uint4 fetched_outputs[4];
    ulong key_rows[4];
    if (visible <= (GroupZ(gl_WorkGroupID) * 128u))
    {
        return;
    }
    ulong param_2 = constants.args.keys;
    uint param_3 = constants.args.key_words;
    uint param_4 = GroupX(gl_WorkGroupID);
    uint param_5 = GroupY(gl_WorkGroupID);
    uint param_6 = min(((GroupZ(gl_WorkGroupID) * 128u) + Thread(gl_LocalInvocationID)), (visible - 1u));
    all_key_rows[Thread(gl_LocalInvocationID)] = RowOf(param_2, param_3, param_4, param_5, param_6, constants);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param_7 = i;
        RowsAt _17;
        _17.start = constants.args.queries.start;
        _17.stride_bytes = constants.args.queries.stride_bytes;
        RowsAt param_8 = _17;
        uint param_9 = first_query + FetchedToken(param_7, gl_LocalInvocationID);
        uint param_10 = constants.args.key_dim;
        token_rows[i] = HeadAt(param_8, param_9, param_10, constants);
        key_rows[i] = all_key_rows[FirstFetchedKey(gl_LocalInvocationID) + i];
    }
    uint param_11 = 0u;
    Fetch(param_11, gl_LocalInvocationID, constants, fetched_tokens, token_rows, fetched_outputs, key_rows);
    ClearSums(sums);
    uint param_12 = first_query + FirstToken(gl_LocalInvocationID);
    bool _18 = Exists(param_12, constants);
    bool _19;
    if (_18)
    {
        uint param_13 = 0u;
        _19 = PositionOf(param_13, gl_LocalInvocationID, gl_WorkGroupID) < visible;
    }
    else
    {
        _19 = _18;
    }
    bool has_work = _19;
    uint steps = constants.args.key_dim / 16u;
    #pragma clang loop unroll(disable)
    for (uint _step = 0u; _step < steps; _step++)
    {
        uint param_14 = _step;
        StoreTokenRows(param_14, gl_LocalInvocationID, token_terms, fetched_tokens);
        uint param_15 = _step;
        StoreKeys(param_15, gl_LocalInvocationID, constants, output_terms, fetched_outputs);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint param_16 = min((_step + 1u), (steps - 1u));
        Fetch(param_16, gl_LocalInvocationID, constants, fetched_tokens, token_rows, fetched_outputs, key_rows);
        if (has_work)
        {
            uint param_17 = _step;
            uint param_18 = kOwnHeads;
            MultiplyStep(param_17, param_18, gl_LocalInvocationID, sums, token_factors, token_terms, output_factors, output_terms);
        }
    }
    uint param_19 = GroupX(gl_WorkGroupID);
    uint param_20 = GroupY(gl_WorkGroupID);
    ulong cell = CellOf(param_19, param_20, constants);
    if (has_work)
    {
        ulong param_21 = cell;
        WriteScores(param_21, gl_LocalInvocationID, gl_WorkGroupID, constants, sums);
    }
    ulong param_22 = cell;
    WritePeaks(param_22, gl_LocalInvocationID, gl_WorkGroupID, constants, sums, peaks);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float4 token_terms[528];
    threadgroup float4 output_terms[1040];
    threadgroup float peaks[1024];
    threadgroup ulong all_key_rows[128];
    Main(constants, thread_id, group_id, token_terms, output_terms, peaks, all_key_rows);
}
