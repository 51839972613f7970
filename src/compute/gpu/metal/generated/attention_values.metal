// Generated from kernels/attention_values.comp by `python3 tools/metal/generate.py`. Do not edit.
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
uint VisibleTo(thread const uint& place, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    uint param = (GroupX(gl_WorkGroupID) * 64u) + place;
    uint param_1 = GroupY(gl_WorkGroupID);
    return Visible(param, param_1, constants);
}

static inline __attribute__((always_inline))
ulong WordAt(thread const ulong& start, thread const uint& index)
{
    return start + (ulong(index) * 4ul);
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
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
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
ulong EntryAt(thread const ulong& cell, thread const uint& entry, thread const uint& place)
{
    ulong param = cell;
    uint param_1 = (entry * 64u) + place;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
uint FetchedTerm(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) / 32u) + (4u * index);
}

static inline __attribute__((always_inline))
uint GroupZ(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.z;
}

static inline __attribute__((always_inline))
uint FetchedOutput(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) % 32u) * 4u;
}

static inline __attribute__((always_inline))
uint4 FetchFour(thread const ulong& row, thread const uint& column, thread const bool& is_bf16)
{
    uint _4;
    if (is_bf16)
    {
        _4 = (column / 8u) * 4u;
    }
    else
    {
        _4 = column;
    }
    ulong param = row;
    uint param_1 = _4;
    ulong param_2 = WordAt(param, param_1);
    return Load4(param_2);
}

static inline __attribute__((always_inline))
void FetchTermRow(thread const uint& index, thread const ulong& row, thread const uint& first_output, thread const uint& outputs, thread const bool& is_bf16, thread uint3& gl_LocalInvocationID, thread uint4 (&fetched_outputs)[4])
{
    ulong param = row;
    uint param_1 = min((first_output + FetchedOutput(gl_LocalInvocationID)), (outputs - 4u));
    bool param_2 = is_bf16;
    fetched_outputs[index] = FetchFour(param, param_1, param_2);
}

static inline __attribute__((always_inline))
void Fetch(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread uint4 (&fetched_outputs)[4], thread uint4 (&fetched_scores)[2], thread ulong& cell, threadgroup ulong (&value_rows)[256])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        ulong param = cell;
        uint param_1 = (_step * 16u) + (8u * i);
        uint param_2 = 4u * Thread(gl_LocalInvocationID);
        ulong param_3 = EntryAt(param, param_1, param_2);
        fetched_scores[i] = Load4(param_3);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        uint param_4 = i_1;
        uint param_5 = i_1;
        ulong param_6 = value_rows[(_step * 16u) + FetchedTerm(param_4, gl_LocalInvocationID)];
        uint param_7 = GroupZ(gl_WorkGroupID) * 128u;
        uint param_8 = constants.args.value_dim;
        bool param_9 = constants.args.is_bf16 != 0u;
        FetchTermRow(param_5, param_6, param_7, param_8, param_9, gl_LocalInvocationID, fetched_outputs);
    }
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
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _6;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _6 = Flush(param) < Flush(param_1);
    }
    else
    {
        _6 = a < b;
    }
    return _6 ? yes : no;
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
float PeakOf(thread const ulong& cell, thread const uint& place, thread const uint& visible)
{
    ulong param = cell;
    uint param_1 = 256u;
    uint param_2 = place;
    ulong param_3 = EntryAt(param, param_1, param_2);
    float first = LoadFloat(param_3);
    ulong param_4 = cell;
    uint param_5 = 257u;
    uint param_6 = place;
    ulong param_7 = EntryAt(param_4, param_5, param_6);
    float second = LoadFloat(param_7);
    float _7;
    if (visible > 128u)
    {
        float param_8 = first;
        float param_9 = second;
        _7 = Larger(param_8, param_9);
    }
    else
    {
        _7 = first;
    }
    return _7;
}

static inline __attribute__((always_inline))
uint FirstToken(thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) % 2u) + ((Thread(gl_LocalInvocationID) / 32u) * 2u)) * 8u;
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
    uint _8;
    if ((place % 8u) < kOwnHeads)
    {
        _8 = ((place / 8u) * kOwnHeads) + (place % 8u);
    }
    else
    {
        _8 = constants.args.heads;
    }
    return _8;
}

static inline __attribute__((always_inline))
bool Exists(thread const uint& query, constant Constants& constants)
{
    bool _9 = query < constants.args.query_count;
    bool _10;
    if (_9)
    {
        bool _11;
        if (!_1)
        {
            uint param = query;
            _11 = HeadOf(param, constants) < constants.args.heads;
        }
        else
        {
            _11 = _1;
        }
        _10 = _11;
    }
    else
    {
        _10 = _9;
    }
    return _10;
}

static inline __attribute__((always_inline))
uint FirstOutput(thread const uint& quad, thread uint3& gl_LocalInvocationID)
{
    return (((Thread(gl_LocalInvocationID) / 2u) % 16u) + (quad * 16u)) * 4u;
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
float4 FromBits4(thread const uint4& words)
{
    uint param = words.x;
    uint param_1 = words.y;
    uint param_2 = words.z;
    uint param_3 = words.w;
    return float4(FromBits(param), FromBits(param_1), FromBits(param_2), FromBits(param_3));
}

static inline __attribute__((always_inline))
float Sub(thread const float& a, thread const float& b)
{
    float _12;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _12 = Flush(param_2);
    }
    else
    {
        _12 = a - b;
    }
    return _12;
}

static inline __attribute__((always_inline))
float Splat(thread const float& value)
{
    return value;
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
uint BitsToExponent(thread const uint& bits)
{
    return bits << uint(23);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _14;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _14 = Flush(param_2);
    }
    else
    {
        _14 = a * b;
    }
    return _14;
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
uint TokenTerm(thread const uint& _step, thread const uint& term)
{
    return (((_step % 2u) * 264u) + (term * 16u)) + (term / 2u);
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
    uint _15;
    if ((column % 8u) == 0u)
    {
        _15 = words.x;
    }
    else
    {
        _15 = words.z;
    }
    uint first = _15;
    uint _16;
    if ((column % 8u) == 0u)
    {
        _16 = words.y;
    }
    else
    {
        _16 = words.w;
    }
    uint second = _16;
    float4 _17;
    if (is_bf16)
    {
        uint param = first;
        uint param_1 = first;
        uint param_2 = second;
        uint param_3 = second;
        _17 = float4(FirstBf16(param), SecondBf16(param_1), FirstBf16(param_2), SecondBf16(param_3));
    }
    else
    {
        uint4 param_4 = words;
        _17 = FromBits4(param_4);
    }
    return _17;
}

static inline __attribute__((always_inline))
uint OutputTerm(thread const uint& _step, thread const uint& term)
{
    return (((_step % 2u) * 520u) + (term * 32u)) + ((term / 4u) * 2u);
}

static inline __attribute__((always_inline))
void StoreTermRow(thread const uint& _step, thread const uint& index, thread const float4& values, thread uint3& gl_LocalInvocationID, threadgroup float4 (&output_terms)[1040])
{
    uint param = index;
    uint param_1 = _step;
    uint param_2 = FetchedTerm(param, gl_LocalInvocationID);
    output_terms[OutputTerm(param_1, param_2) + (Thread(gl_LocalInvocationID) % 32u)] = values;
}

static inline __attribute__((always_inline))
void StoreTerms(thread const uint& _step, thread uint3& gl_LocalInvocationID, constant Constants& constants, threadgroup float4 (&token_terms)[528], threadgroup float4 (&output_terms)[1040], thread uint4 (&fetched_outputs)[4], thread uint4 (&fetched_scores)[2], thread float4& peaks)
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        uint4 param = fetched_scores[i];
        float4 weights = FromBits4(param);
        #pragma clang loop unroll(full)
        for (uint j = 0u; j < 4u; j++)
        {
            float param_1 = weights[j];
            float param_2 = peaks[j];
            float param_3 = Sub(param_1, param_2);
            weights[j] = Exponentiate(param_3);
        }
        uint param_4 = _step;
        uint param_5 = (Thread(gl_LocalInvocationID) / 16u) + (8u * i);
        token_terms[TokenTerm(param_4, param_5) + (Thread(gl_LocalInvocationID) % 16u)] = weights;
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        uint4 param_6 = fetched_outputs[i_1];
        uint param_7 = FetchedOutput(gl_LocalInvocationID);
        bool param_8 = constants.args.is_bf16 != 0u;
        uint param_9 = _step;
        uint param_10 = i_1;
        float4 param_11 = WidenFour(param_6, param_7, param_8);
        StoreTermRow(param_9, param_10, param_11, gl_LocalInvocationID, output_terms);
    }
}

static inline __attribute__((always_inline))
float Add(thread const float& a, thread const float& b)
{
    float _18;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) + Flush(param_1);
        _18 = Flush(param_2);
    }
    else
    {
        _18 = a + b;
    }
    return _18;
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
    uint _19;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 64u; i++)
    {
        if (((i / 8u) % 2u) == 0u)
        {
            _19 = i % 8u;
        }
        else
        {
            _19 = 7u - (i % 8u);
        }
        uint token = _19;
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
void MultiplyVisible(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread float4 (&sums)[16], thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[528], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1040])
{
    uint visible[8];
    #pragma clang loop unroll(full)
    for (uint token = 0u; token < 8u; token++)
    {
        uint param = FirstToken(gl_LocalInvocationID) + token;
        visible[token] = VisibleTo(param, gl_WorkGroupID, constants);
    }
    uint end = min(((_step + 1u) * 16u), visible[7]);
    #pragma clang loop unroll(disable)
    for (uint term = 0u; ((_step * 16u) + term) < end; term++)
    {
        uint param_1 = _step;
        uint param_2 = term;
        ReadTerm(param_1, param_2, gl_LocalInvocationID, token_factors, token_terms, output_factors, output_terms);
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 64u; i++)
        {
            if (((_step * 16u) + term) < visible[i / 8u])
            {
                uint param_3 = i / 8u;
                uint param_4 = i % 8u;
                AddProduct(param_3, param_4, sums, token_factors, output_factors);
            }
        }
    }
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
ulong SumsAt(thread const ulong& cell, thread const uint& place, thread const uint& column, constant Constants& constants)
{
    ulong param = cell;
    uint param_1 = (16640u + (place * constants.args.value_dim)) + column;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float4 (&token_terms)[528], threadgroup float4 (&output_terms)[1040], threadgroup ulong (&value_rows)[256])
{
    uint param = 63u;
    uint most_visible = VisibleTo(param, gl_WorkGroupID, constants);
    float4 sums[16];
    float4 token_factors[2];
    float4 output_factors[2];
    uint4 fetched_outputs[4];
    uint4 fetched_scores[2];
    ulong cell;
    float4 peaks;
    ulong token_rows[4];
    uint2 fetched_tokens[4];
    if (most_visible == 0u)
    {
        return;
    }
    uint param_1 = GroupX(gl_WorkGroupID);
    uint param_2 = GroupY(gl_WorkGroupID);
    cell = CellOf(param_1, param_2, constants);
    #pragma clang loop unroll(full)
    for (uint first = 0u; first < 256u; first += 128u)
    {
        ulong param_3 = constants.args.values;
        uint param_4 = constants.args.value_words;
        uint param_5 = GroupX(gl_WorkGroupID);
        uint param_6 = GroupY(gl_WorkGroupID);
        uint param_7 = min((first + Thread(gl_LocalInvocationID)), (most_visible - 1u));
        value_rows[first + Thread(gl_LocalInvocationID)] = RowOf(param_3, param_4, param_5, param_6, param_7, constants);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint param_8 = 0u;
    Fetch(param_8, gl_LocalInvocationID, gl_WorkGroupID, constants, fetched_outputs, fetched_scores, cell, value_rows);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint place = ((Thread(gl_LocalInvocationID) % 16u) * 4u) + i;
        uint param_9 = place;
        ulong param_10 = cell;
        uint param_11 = place;
        uint param_12 = VisibleTo(param_9, gl_WorkGroupID, constants);
        peaks[i] = PeakOf(param_10, param_11, param_12);
    }
    uint first_column = GroupZ(gl_WorkGroupID) * 128u;
    uint param_13 = (GroupX(gl_WorkGroupID) * 64u) + FirstToken(gl_LocalInvocationID);
    bool _20 = Exists(param_13, constants);
    bool _21;
    if (_20)
    {
        uint param_14 = 0u;
        _21 = (first_column + FirstOutput(param_14, gl_LocalInvocationID)) < constants.args.value_dim;
    }
    else
    {
        _21 = _20;
    }
    bool has_work = _21;
    uint param_15 = FirstToken(gl_LocalInvocationID);
    uint least_visible = VisibleTo(param_15, gl_WorkGroupID, constants);
    bool _22 = GroupZ(gl_WorkGroupID) == 0u;
    bool _23;
    if (_22)
    {
        _23 = Thread(gl_LocalInvocationID) < 64u;
    }
    else
    {
        _23 = _22;
    }
    bool has_total = _23;
    uint _24;
    if (has_total)
    {
        uint param_16 = Thread(gl_LocalInvocationID);
        _24 = VisibleTo(param_16, gl_WorkGroupID, constants);
    }
    else
    {
        _24 = 0u;
    }
    uint counted = _24;
    float total = 0.0f;
    ClearSums(sums);
    #pragma clang loop unroll(disable)
    for (uint _step = 0u; (_step * 16u) < most_visible; _step++)
    {
        uint param_17 = _step;
        StoreTerms(param_17, gl_LocalInvocationID, constants, token_terms, output_terms, fetched_outputs, fetched_scores, peaks);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint param_18 = min((_step + 1u), ((most_visible - 1u) / 16u));
        Fetch(param_18, gl_LocalInvocationID, gl_WorkGroupID, constants, fetched_outputs, fetched_scores, cell, value_rows);
        if ((_step * 16u) < counted)
        {
            #pragma clang loop unroll(full)
            for (uint term = 0u; term < 16u; term++)
            {
                uint param_19 = _step;
                uint param_20 = term;
                float weight = ((threadgroup float*)&token_terms[TokenTerm(param_19, param_20) + (Thread(gl_LocalInvocationID) / 4u)])[Thread(gl_LocalInvocationID) % 4u];
                if (((_step * 16u) + term) < counted)
                {
                    float param_21 = total;
                    float param_22 = weight;
                    total = Add(param_21, param_22);
                }
            }
        }
        bool _25;
        if (has_work)
        {
            _25 = ((_step + 1u) * 16u) <= least_visible;
        }
        else
        {
            _25 = has_work;
        }
        if (_25)
        {
            uint param_23 = _step;
            uint param_24 = kOwnHeads;
            MultiplyStep(param_23, param_24, gl_LocalInvocationID, sums, token_factors, token_terms, output_factors, output_terms);
        }
        else
        {
            if (has_work)
            {
                uint param_25 = _step;
                MultiplyVisible(param_25, gl_LocalInvocationID, gl_WorkGroupID, constants, sums, token_factors, token_terms, output_factors, output_terms);
            }
        }
    }
    if (has_total)
    {
        ulong param_26 = cell;
        uint param_27 = 258u;
        uint param_28 = Thread(gl_LocalInvocationID);
        ulong param_29 = EntryAt(param_26, param_27, param_28);
        float param_30 = total;
        StoreFloat(param_29, param_30);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 16u; i_1++)
    {
        uint param_31 = i_1 % 2u;
        uint column = first_column + FirstOutput(param_31, gl_LocalInvocationID);
        bool _26;
        if (has_work)
        {
            _26 = column < constants.args.value_dim;
        }
        else
        {
            _26 = has_work;
        }
        if (_26)
        {
            ulong param_32 = cell;
            uint param_33 = FirstToken(gl_LocalInvocationID) + (i_1 / 2u);
            uint param_34 = column;
            ulong param_35 = SumsAt(param_32, param_33, param_34, constants);
            float4 param_36 = sums[i_1];
            StoreFloats(param_35, param_36);
        }
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float4 token_terms[528];
    threadgroup float4 output_terms[1040];
    threadgroup ulong value_rows[256];
    Main(constants, thread_id, group_id, token_terms, output_terms, value_rows);
}
