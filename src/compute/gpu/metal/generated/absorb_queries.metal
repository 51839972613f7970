// Generated from kernels/absorb_queries.comp by `python3 tools/metal/generate.py`. Do not edit.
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

struct AbsorbArguments
{
    RowsAt_1 queries;
    RowsAt_1 result;
    ulong weights;
    ulong row_scales;
    uint tokens;
    uint head_rows;
    uint key_dim;
    uint latent_dim;
    uint shared_key_dim;
};

struct Constants
{
    AbsorbArguments args;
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
uint FetchedToken(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) / 8u) * 4u) + index;
}

static inline __attribute__((always_inline))
uint GroupZ(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.z;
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
ulong QueryOf(thread const uint& token, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    RowsAt _0;
    _0.start = constants.args.queries.start;
    _0.stride_bytes = constants.args.queries.stride_bytes;
    RowsAt param = _0;
    uint param_1 = token;
    uint param_2 = GroupZ(gl_WorkGroupID) * (constants.args.key_dim + constants.args.shared_key_dim);
    return ValueAt(param, param_1, param_2);
}

static inline __attribute__((always_inline))
uint2 Load2(thread const ulong& at)
{
    return (reinterpret_cast<device TwoWords*>(at))->words;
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
uint FetchedTerm(thread const uint& index, thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) / 32u) + (4u * index);
}

static inline __attribute__((always_inline))
uint GroupY(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.y;
}

static inline __attribute__((always_inline))
uint FetchedOutput(thread uint3& gl_LocalInvocationID)
{
    return (Thread(gl_LocalInvocationID) % 32u) * 4u;
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
uint4 FetchFour(thread const ulong& row, thread const uint& column, thread const bool& is_bf16)
{
    uint _1;
    if (is_bf16)
    {
        _1 = (column / 8u) * 4u;
    }
    else
    {
        _1 = column;
    }
    ulong param = row;
    uint param_1 = _1;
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
void Fetch(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, thread uint2 (&fetched_tokens)[4], thread ulong (&token_rows)[4], thread uint4 (&fetched_outputs)[4], constant Constants& constants)
{
    ulong row_bytes = ulong(2u * constants.args.latent_dim);
    RowsAt rows = RowsAt{ constants.args.weights + (row_bytes * ulong(GroupZ(gl_WorkGroupID) * constants.args.head_rows)), row_bytes };
    uint param = _step;
    FetchTokenRows(param, gl_LocalInvocationID, fetched_tokens, token_rows);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param_1 = i;
        RowsAt param_2 = rows;
        uint param_3 = (_step * 16u) + FetchedTerm(param_1, gl_LocalInvocationID);
        uint param_4 = 0u;
        uint param_5 = i;
        ulong param_6 = ValueAt(param_2, param_3, param_4);
        uint param_7 = GroupY(gl_WorkGroupID) * 128u;
        uint param_8 = constants.args.latent_dim;
        bool param_9 = true;
        FetchTermRow(param_5, param_6, param_7, param_8, param_9, gl_LocalInvocationID, fetched_outputs);
    }
}

static inline __attribute__((always_inline))
ulong ResultOf(thread const uint& token, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    RowsAt _2;
    _2.start = constants.args.result.start;
    _2.stride_bytes = constants.args.result.stride_bytes;
    RowsAt param = _2;
    uint param_1 = token;
    uint param_2 = GroupZ(gl_WorkGroupID) * (constants.args.latent_dim + constants.args.shared_key_dim);
    return ValueAt(param, param_1, param_2);
}

static inline __attribute__((always_inline))
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
}

static inline __attribute__((always_inline))
void CopySharedKeys(thread const uint& first_token, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    uint count = min(64u, (constants.args.tokens - first_token)) * constants.args.shared_key_dim;
    uint _3 = Thread(gl_LocalInvocationID);
    for (uint i = _3; i < count; i += 128u)
    {
        uint token = first_token + (i / constants.args.shared_key_dim);
        uint column = i % constants.args.shared_key_dim;
        uint param = token;
        ulong param_1 = ResultOf(param, gl_WorkGroupID, constants);
        uint param_2 = constants.args.latent_dim + column;
        uint param_3 = token;
        ulong param_4 = QueryOf(param_3, gl_WorkGroupID, constants);
        uint param_5 = constants.args.key_dim + column;
        ulong param_6 = WordAt(param_4, param_5);
        ulong param_7 = WordAt(param_1, param_2);
        uint param_8 = Load(param_6);
        Store(param_7, param_8);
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
    uint _4;
    if ((column % 8u) == 0u)
    {
        _4 = words.x;
    }
    else
    {
        _4 = words.z;
    }
    uint first = _4;
    uint _5;
    if ((column % 8u) == 0u)
    {
        _5 = words.y;
    }
    else
    {
        _5 = words.w;
    }
    uint second = _5;
    float4 _6;
    if (is_bf16)
    {
        uint param = first;
        uint param_1 = first;
        uint param_2 = second;
        uint param_3 = second;
        _6 = float4(FirstBf16(param), SecondBf16(param_1), FirstBf16(param_2), SecondBf16(param_3));
    }
    else
    {
        uint4 param_4 = words;
        _6 = FromBits4(param_4);
    }
    return _6;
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
    uint _7;
    if ((bits & 2139095040u) == 0u)
    {
        _7 = bits & 2147483648u;
    }
    else
    {
        _7 = bits;
    }
    uint param_1 = _7;
    return FromBits(param_1);
}

static inline __attribute__((always_inline))
float Mul(thread const float& a, thread const float& b)
{
    float _8;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = Flush(param) * Flush(param_1);
        _8 = Flush(param_2);
    }
    else
    {
        _8 = a * b;
    }
    return _8;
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
void StoreWeights(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, threadgroup float4 (&output_terms)[1040], thread uint4 (&fetched_outputs)[4], constant Constants& constants)
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint4 param = fetched_outputs[i];
        uint param_1 = FetchedOutput(gl_LocalInvocationID);
        bool param_2 = true;
        float4 values = WidenFour(param, param_1, param_2);
        uint param_3 = i;
        uint row = ((GroupZ(gl_WorkGroupID) * constants.args.head_rows) + (_step * 16u)) + FetchedTerm(param_3, gl_LocalInvocationID);
        if (constants.args.row_scales != 0ul)
        {
            ulong param_4 = constants.args.row_scales;
            uint param_5 = row;
            ulong param_6 = WordAt(param_4, param_5);
            float param_7 = LoadFloat(param_6);
            float4 param_8 = values;
            values = Scaled(param_7, param_8);
        }
        uint param_9 = _step;
        uint param_10 = i;
        float4 param_11 = values;
        StoreTermRow(param_9, param_10, param_11, gl_LocalInvocationID, output_terms);
    }
}

static inline __attribute__((always_inline))
uint FirstToken(thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) % 2u) + ((Thread(gl_LocalInvocationID) / 32u) * 2u)) * 8u;
}

static inline __attribute__((always_inline))
uint FirstOutput(thread const uint& quad, thread uint3& gl_LocalInvocationID)
{
    return (((Thread(gl_LocalInvocationID) / 2u) % 16u) + (quad * 16u)) * 4u;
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
float Fma(thread const float& a, thread const float& b, thread const float& c)
{
    float _9;
    if (kFlushes)
    {
        float param = a;
        float param_1 = b;
        float param_2 = c;
        float param_3 = fma(Flush(param), Flush(param_1), Flush(param_2));
        _9 = Flush(param_3);
    }
    else
    {
        _9 = fma(a, b, c);
    }
    return _9;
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
    uint _10;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 64u; i++)
    {
        if (((i / 8u) % 2u) == 0u)
        {
            _10 = i % 8u;
        }
        else
        {
            _10 = 7u - (i % 8u);
        }
        uint token = _10;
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float4 (&token_terms)[528], threadgroup float4 (&output_terms)[1040])
{
    uint first_token = GroupX(gl_WorkGroupID) * 64u;
    float4 sums[16];
    float4 token_factors[2];
    float4 output_factors[2];
    uint2 fetched_tokens[4];
    ulong token_rows[4];
    uint4 fetched_outputs[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param = i;
        uint param_1 = min((first_token + FetchedToken(param, gl_LocalInvocationID)), (constants.args.tokens - 1u));
        token_rows[i] = QueryOf(param_1, gl_WorkGroupID, constants);
    }
    uint param_2 = 0u;
    Fetch(param_2, gl_LocalInvocationID, gl_WorkGroupID, fetched_tokens, token_rows, fetched_outputs, constants);
    if (GroupY(gl_WorkGroupID) == 0u)
    {
        uint param_3 = first_token;
        CopySharedKeys(param_3, gl_LocalInvocationID, gl_WorkGroupID, constants);
    }
    ClearSums(sums);
    uint steps = constants.args.key_dim / 16u;
    #pragma clang loop unroll(disable)
    for (uint _step = 0u; _step < steps; _step++)
    {
        uint param_4 = _step;
        StoreTokenRows(param_4, gl_LocalInvocationID, token_terms, fetched_tokens);
        uint param_5 = _step;
        StoreWeights(param_5, gl_LocalInvocationID, gl_WorkGroupID, output_terms, fetched_outputs, constants);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint param_6 = min((_step + 1u), (steps - 1u));
        Fetch(param_6, gl_LocalInvocationID, gl_WorkGroupID, fetched_tokens, token_rows, fetched_outputs, constants);
        if ((first_token + FirstToken(gl_LocalInvocationID)) < constants.args.tokens)
        {
            uint param_7 = _step;
            uint param_8 = 8u;
            MultiplyStep(param_7, param_8, gl_LocalInvocationID, sums, token_factors, token_terms, output_factors, output_terms);
        }
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 16u; i_1++)
    {
        uint token = (first_token + FirstToken(gl_LocalInvocationID)) + (i_1 / 2u);
        uint param_9 = i_1 % 2u;
        uint column = (GroupY(gl_WorkGroupID) * 128u) + FirstOutput(param_9, gl_LocalInvocationID);
        bool _11 = token < constants.args.tokens;
        bool _12;
        if (_11)
        {
            _12 = column < constants.args.latent_dim;
        }
        else
        {
            _12 = _11;
        }
        if (_12)
        {
            uint param_10 = token;
            ulong param_11 = ResultOf(param_10, gl_WorkGroupID, constants);
            uint param_12 = column;
            ulong param_13 = WordAt(param_11, param_12);
            float4 param_14 = sums[i_1];
            StoreFloats(param_13, param_14);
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
    Main(constants, thread_id, group_id, token_terms, output_terms);
}
