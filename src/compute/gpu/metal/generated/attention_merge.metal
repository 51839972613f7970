// Generated from kernels/attention_merge.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct FourWords;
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

struct FourWords
{
    uint4 words;
};

struct TwoWords
{
    uint2 words;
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
bool Exists(thread const uint& query, constant Constants& constants)
{
    bool _5 = query < constants.args.query_count;
    bool _6;
    if (_5)
    {
        bool _7;
        if (!_1)
        {
            uint param = query;
            _7 = HeadOf(param, constants) < constants.args.heads;
        }
        else
        {
            _7 = _1;
        }
        _6 = _7;
    }
    else
    {
        _6 = _5;
    }
    return _6;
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
ulong CellOf(thread const uint& tile, thread const uint& block, constant Constants& constants)
{
    uint cell = (tile * constants.args.block_count) + block;
    ulong param = constants.args.scratch;
    uint param_1 = ((constants.args.query_count * constants.args.value_dim) / 2u) + ((cell * (260u + constants.args.value_dim)) * 64u);
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint Visible(thread const uint& query, thread const uint& block, constant Constants& constants)
{
    uint start = (constants.args.first_block + block) * 256u;
    uint param = query;
    return min((max(PositionsOf(param, constants), start) - start), 256u);
}

static inline __attribute__((always_inline))
ulong EntryAt(thread const ulong& cell, thread const uint& entry, thread const uint& place)
{
    ulong param = cell;
    uint param_1 = (entry * 64u) + place;
    return WordAt(param, param_1);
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
    uint _8;
    if ((bits & 2139095040u) == 0u)
    {
        _8 = bits & 2147483648u;
    }
    else
    {
        _8 = bits;
    }
    uint param_1 = _8;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float IfLess(thread const float& a, thread const float& b, thread const float& yes, thread const float& no)
{
    bool _9;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        _9 = Flush(param) < Flush(param_1);
    }
    else
    {
        _9 = a < b;
    }
    return _9 ? yes : no;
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
    float _10;
    if (visible > 128u)
    {
        float param_8 = first;
        float param_9 = second;
        _10 = Larger(param_8, param_9);
    }
    else
    {
        _10 = first;
    }
    return _10;
}

static inline __attribute__((always_inline))
ulong SumsAt(thread const ulong& cell, thread const uint& place, thread const uint& column, constant Constants& constants)
{
    ulong param = cell;
    uint param_1 = (16640u + (place * constants.args.value_dim)) + column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
float Sub(thread const float& a, thread const float& b)
{
    float _11;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) - Flush(param_1);
        _11 = Flush(param_2);
    }
    else
    {
        _11 = a - b;
    }
    return _11;
}

static inline __attribute__((always_inline))
float Splat(thread const float& value)
{
    return value;
}

static inline __attribute__((always_inline))
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _12;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _12 = Flush(param_3);
    }
    else
    {
        _12 = fma(a, b, c);
    }
    return _12;
}

static inline __attribute__((always_inline))
uint BitsToExponent(thread const uint& bits)
{
    return bits << uint(23);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _13;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _13 = Flush(param_2);
    }
    else
    {
        _13 = a * b;
    }
    return _13;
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
void Store2(thread const ulong& at, thread const uint2& words)
{
    (reinterpret_cast<device TwoWords*>(at))->words = words;
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID)
{
    uint query = ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) / (constants.args.value_dim / 4u);
    uint column = (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) % (constants.args.value_dim / 4u)) * 4u;
    uint param = query;
    uint param_1 = PositionsOf(param, constants);
    uint param_2 = 256u;
    uint all_blocks = DivideUp(param_1, param_2);
    uint param_3 = query;
    bool _14 = !Exists(param_3, constants);
    bool _15;
    if (!_14)
    {
        _15 = all_blocks <= constants.args.first_block;
    }
    else
    {
        _15 = _14;
    }
    if (_15)
    {
        return;
    }
    uint blocks = min((all_blocks - constants.args.first_block), constants.args.block_count);
    uint place = query % 64u;
    RowsAt _16;
    _16.start = constants.args.result.start;
    _16.stride_bytes = constants.args.result.stride_bytes;
    RowsAt param_4 = _16;
    uint param_5 = query;
    uint param_6 = constants.args.value_dim;
    ulong param_7 = HeadAt(param_4, param_5, param_6, constants);
    uint param_8 = column;
    ulong result = WordAt(param_7, param_8);
    ulong param_9 = constants.args.scratch;
    uint param_10 = 2u * ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID);
    ulong saved = WordAt(param_9, param_10);
    float peak = 0.0f;
    float total = 0.0f;
    float4 sum = float4(0.0f);
    if (constants.args.first_block != 0u)
    {
        ulong param_11 = saved;
        peak = LoadFloat(param_11);
        ulong param_12 = saved;
        uint param_13 = 1u;
        ulong param_14 = WordAt(param_12, param_13);
        total = LoadFloat(param_14);
        ulong param_15 = result;
        sum = LoadFloats(param_15);
    }
    float peaks[4];
    float totals[4];
    float4 sums[4];
    #pragma clang loop unroll(disable)
    for (uint first = 0u; first < blocks; first += 4u)
    {
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 4u; i++)
        {
            uint block = min((first + i), (blocks - 1u));
            uint param_16 = query / 64u;
            uint param_17 = block;
            ulong cell = CellOf(param_16, param_17, constants);
            uint param_18 = query;
            uint param_19 = block;
            ulong param_20 = cell;
            uint param_21 = place;
            uint param_22 = Visible(param_18, param_19, constants);
            peaks[i] = PeakOf(param_20, param_21, param_22);
            ulong param_23 = cell;
            uint param_24 = 258u;
            uint param_25 = place;
            ulong param_26 = EntryAt(param_23, param_24, param_25);
            totals[i] = LoadFloat(param_26);
            ulong param_27 = cell;
            uint param_28 = place;
            uint param_29 = column;
            ulong param_30 = SumsAt(param_27, param_28, param_29, constants);
            sums[i] = LoadFloats(param_30);
        }
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 4u; i_1++)
        {
            if (((constants.args.first_block + first) + i_1) == 0u)
            {
                peak = peaks[i_1];
                total = totals[i_1];
                sum = sums[i_1];
            }
            else
            {
                if ((first + i_1) < blocks)
                {
                    float param_31 = peak;
                    float param_32 = peaks[i_1];
                    float highest = Larger(param_31, param_32);
                    float param_33 = peak;
                    float param_34 = highest;
                    float param_35 = Sub(param_33, param_34);
                    float kept = Exponentiate(param_35);
                    float param_36 = peaks[i_1];
                    float param_37 = highest;
                    float param_38 = Sub(param_36, param_37);
                    float added = Exponentiate(param_38);
                    peak = highest;
                    float param_39 = kept;
                    float param_40 = total;
                    float param_41 = added;
                    float param_42 = totals[i_1];
                    float param_43 = Mul(param_39, param_40);
                    total = Fma(param_41, param_42, param_43);
                    float param_44 = kept;
                    float4 param_45 = sum;
                    float param_46 = added;
                    float4 param_47 = sums[i_1];
                    float4 param_48 = Scaled(param_44, param_45);
                    sum = AddScaled(param_46, param_47, param_48);
                }
            }
        }
    }
    bool is_last = (constants.args.first_block + blocks) == all_blocks;
    float4 _17;
    if (is_last)
    {
        float param_49 = total;
        float param_50 = Reciprocal(param_49);
        float4 param_51 = sum;
        _17 = Scaled(param_50, param_51);
    }
    else
    {
        _17 = sum;
    }
    ulong param_52 = result;
    float4 param_53 = _17;
    StoreFloats(param_52, param_53);
    if (!is_last)
    {
        float param_54 = peak;
        float param_55 = total;
        ulong param_56 = saved;
        uint2 param_57 = uint2(BitsOf(param_54), BitsOf(param_55));
        Store2(param_56, param_57);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    Main(constants, thread_id, group_id);
}
