// Generated from kernels/tiled_product.comp by `python3 tools/metal/generate.py`. Do not edit.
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

struct Product
{
    ulong values;
    ulong scales;
    uint first_row;
    uint first_token;
    uint tokens;
    uint x_column;
    uint result_column;
};

struct Product_1
{
    ulong values;
    ulong scales;
    uint first_row;
    uint first_token;
    uint tokens;
    uint x_column;
    uint result_column;
};

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct ProductArguments
{
    ulong list;
    Product_1 only;
    RowsAt_1 x;
    RowsAt_1 result;
    ulong x_places;
    ulong result_places;
    ulong reordered;
    uint weights_offset;
    uint token_tiles;
    uint encoding;
    uint matrix_rows;
    uint groups;
    uint rows;
};

struct Constants
{
    ProductArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant uint kVariant1 = VARIANT_1;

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
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
void LoadProduct(thread uint3& gl_WorkGroupID, thread Product& product, constant Constants& constants)
{
    Product _0;
    _0.values = constants.args.only.values;
    _0.scales = constants.args.only.scales;
    _0.first_row = constants.args.only.first_row;
    _0.first_token = constants.args.only.first_token;
    _0.tokens = constants.args.only.tokens;
    _0.x_column = constants.args.only.x_column;
    _0.result_column = constants.args.only.result_column;
    product = _0;
    if (constants.args.list == 0ul)
    {
        return;
    }
    ulong param = constants.args.list;
    uint param_1 = 10u * GroupZ(gl_WorkGroupID);
    ulong entry = WordAt(param, param_1);
    ulong param_2 = entry;
    product.values = LoadAddress(param_2);
    ulong param_3 = entry;
    uint param_4 = 2u;
    ulong param_5 = WordAt(param_3, param_4);
    product.scales = LoadAddress(param_5);
    ulong param_6 = entry;
    uint param_7 = 4u;
    ulong param_8 = WordAt(param_6, param_7);
    product.first_row = Load(param_8);
    ulong param_9 = entry;
    uint param_10 = 5u;
    ulong param_11 = WordAt(param_9, param_10);
    product.first_token = Load(param_11);
    ulong param_12 = entry;
    uint param_13 = 6u;
    ulong param_14 = WordAt(param_12, param_13);
    product.tokens = Load(param_14);
    ulong param_15 = entry;
    uint param_16 = 7u;
    ulong param_17 = WordAt(param_15, param_16);
    product.x_column = Load(param_17);
    ulong param_18 = entry;
    uint param_19 = 8u;
    ulong param_20 = WordAt(param_18, param_19);
    product.result_column = Load(param_20);
}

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
uint FirstToken(thread uint3& gl_LocalInvocationID)
{
    return ((Thread(gl_LocalInvocationID) % 2u) + ((Thread(gl_LocalInvocationID) / 32u) * 2u)) * 8u;
}

static inline __attribute__((always_inline))
ulong ReorderedInputs(thread const uint& tile, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    ulong param = constants.args.reordered;
    uint param_1 = ((((GroupZ(gl_WorkGroupID) * constants.args.token_tiles) + tile) * constants.args.groups) * 32u) * 64u;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint GroupY(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.y;
}

static inline __attribute__((always_inline))
uint DivideUp(thread const uint& a, thread const uint& b)
{
    return ((a + b) - 1u) / b;
}

static inline __attribute__((always_inline))
ulong ReorderedWeights(thread const uint& tile, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    uint param = constants.args.rows;
    uint param_1 = 128u;
    uint tiles = DivideUp(param, param_1);
    ulong param_2 = constants.args.reordered + ulong(constants.args.weights_offset);
    uint param_3 = ((((GroupZ(gl_WorkGroupID) * tiles) + tile) * constants.args.groups) * 16u) * 128u;
    return WordAt(param_2, param_3);
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
void Fetch(thread const uint& group, thread uint4 (&fetched_inputs)[2], thread ulong& own_inputs, thread uint4 (&fetched_weights)[2], thread ulong& own_weights)
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        ulong param = own_inputs;
        uint param_1 = (group * 2u) * 64u;
        ulong param_2 = WordAt(param, param_1) + ulong((i * 16u) * 128u);
        fetched_inputs[i] = Load4(param_2);
        ulong param_3 = own_weights;
        uint param_4 = group * 128u;
        ulong param_5 = WordAt(param_3, param_4) + ulong((i * 16u) * 128u);
        fetched_weights[i] = Load4(param_5);
    }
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
    return (((_step % 2u) * 16u) + term) * 17u;
}

static inline __attribute__((always_inline))
uint OutputTerm(thread const uint& _step, thread const uint& term)
{
    return (((_step % 2u) * 16u) + term) * 33u;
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
void StoreTerms(thread const uint& _step, thread uint3& gl_LocalInvocationID, threadgroup float4 (&token_terms)[544], threadgroup float4 (&output_terms)[1056], thread uint4 (&fetched_inputs)[2], thread uint4 (&fetched_weights)[2])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        uint param = _step;
        uint param_1 = (Thread(gl_LocalInvocationID) / 16u) + (8u * i);
        uint4 param_2 = fetched_inputs[i];
        token_terms[TokenTerm(param, param_1) + (Thread(gl_LocalInvocationID) % 16u)] = FromBits4(param_2);
        uint4 pairs = fetched_weights[i];
        uint param_3 = _step;
        uint param_4 = 2u * ((Thread(gl_LocalInvocationID) / 32u) + (4u * i));
        uint first = OutputTerm(param_3, param_4) + (Thread(gl_LocalInvocationID) % 32u);
        uint param_5 = pairs.x;
        uint param_6 = pairs.y;
        uint param_7 = pairs.z;
        uint param_8 = pairs.w;
        output_terms[first] = float4(FirstBf16(param_5), FirstBf16(param_6), FirstBf16(param_7), FirstBf16(param_8));
        uint param_9 = pairs.x;
        uint param_10 = pairs.y;
        uint param_11 = pairs.z;
        uint param_12 = pairs.w;
        output_terms[first + 33u] = float4(SecondBf16(param_9), SecondBf16(param_10), SecondBf16(param_11), SecondBf16(param_12));
    }
}

static inline __attribute__((always_inline))
uint FirstOutput(thread const uint& quad, thread uint3& gl_LocalInvocationID)
{
    return (((Thread(gl_LocalInvocationID) / 2u) % 16u) + (quad * 16u)) * 4u;
}

static inline __attribute__((always_inline))
void ReadTerm(thread const uint& _step, thread const uint& term, thread uint3& gl_LocalInvocationID, thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[544], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1056])
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 2u; i++)
    {
        uint param = _step;
        uint param_1 = 0u;
        token_factors[i] = token_terms[((TokenTerm(param, param_1) + (FirstToken(gl_LocalInvocationID) / 4u)) + (term * 17u)) + i];
        uint param_2 = _step;
        uint param_3 = 0u;
        uint param_4 = i;
        output_factors[i] = output_terms[(OutputTerm(param_2, param_3) + (FirstOutput(param_4, gl_LocalInvocationID) / 4u)) + (term * 33u)];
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
    uint _1;
    if ((bits & 2139095040u) == 0u)
    {
        _1 = bits & 2147483648u;
    }
    else
    {
        _1 = bits;
    }
    uint param_1 = _1;
    return FromBits(param_1);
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
void AddTerm(thread const uint& token, thread float4 (&sums)[16], thread float4 (&token_factors)[2], thread float4 (&output_factors)[2])
{
    #pragma clang loop unroll(full)
    for (uint quad = 0u; quad < 2u; quad++)
    {
        float param = token_factors[token / 4u][token % 4u];
        float4 param_1 = output_factors[quad];
        float4 param_2 = sums[(2u * token) + quad];
        sums[(2u * token) + quad] = AddScaled(param, param_1, param_2);
    }
}

static inline __attribute__((always_inline))
void MultiplyStep(thread const uint& _step, thread uint3& gl_LocalInvocationID, thread float4 (&sums)[16], thread float4 (&token_factors)[2], threadgroup float4 (&token_terms)[544], thread float4 (&output_factors)[2], threadgroup float4 (&output_terms)[1056])
{
    #pragma clang loop unroll(full)
    for (uint term = 0u; term < 16u; term++)
    {
        uint param = _step;
        uint param_1 = term;
        ReadTerm(param, param_1, gl_LocalInvocationID, token_factors, token_terms, output_factors, output_terms);
        #pragma clang loop unroll(full)
        for (uint token = 0u; token < 8u; token++)
        {
            uint param_2 = token;
            AddTerm(param_2, sums, token_factors, output_factors);
        }
    }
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
uint PlaceOf(thread const ulong& places, thread const uint& token, thread Product& product)
{
    uint _4;
    if (places == 0ul)
    {
        _4 = product.first_token + token;
    }
    else
    {
        ulong param = places;
        uint param_1 = product.first_token + token;
        ulong param_2 = WordAt(param, param_1);
        _4 = Load(param_2);
    }
    return _4;
}

static inline __attribute__((always_inline))
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
ulong ResultOf(thread const uint& token, thread Product& product, constant Constants& constants)
{
    ulong param = constants.args.result_places;
    uint param_1 = token;
    RowsAt _5;
    _5.start = constants.args.result.start;
    _5.stride_bytes = constants.args.result.stride_bytes;
    RowsAt param_2 = _5;
    uint param_3 = PlaceOf(param, param_1, product);
    uint param_4 = product.result_column;
    return ValueAt(param_2, param_3, param_4);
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
float LoadFloat(thread const ulong& at)
{
    ulong param = at;
    uint param_1 = Load(param);
    return FromBits(param_1);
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
float WithRowScale(thread const uint& row, thread const float& sum, thread Product& product, constant Constants& constants)
{
    if (constants.args.encoding != 3u)
    {
        return sum;
    }
    ulong param = product.scales;
    uint param_1 = product.first_row + row;
    ulong param_2 = WordAt(param, param_1);
    float param_3 = sum;
    float param_4 = LoadFloat(param_2);
    return Mul(param_3, param_4);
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
void WriteQuad(thread const ulong& result, thread const uint& row, thread const float4& values, thread Product& product, constant Constants& constants)
{
    ulong param = result;
    uint param_1 = row;
    ulong at = WordAt(param, param_1);
    bool _7 = (row + 4u) <= constants.args.rows;
    bool _8;
    if (_7)
    {
        _8 = (at % 16ul) == 0ul;
    }
    else
    {
        _8 = _7;
    }
    bool _9;
    if (_8)
    {
        _9 = constants.args.encoding != 3u;
    }
    else
    {
        _9 = _8;
    }
    if (_9)
    {
        ulong param_2 = at;
        float4 param_3 = values;
        StoreFloats(param_2, param_3);
        return;
    }
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        if ((row + i) < constants.args.rows)
        {
            ulong param_4 = at;
            uint param_5 = i;
            uint param_6 = row + i;
            float param_7 = values[i];
            ulong param_8 = WordAt(param_4, param_5);
            float param_9 = WithRowScale(param_6, param_7, product, constants);
            StoreFloat(param_8, param_9);
        }
    }
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup float4 (&token_terms)[544], threadgroup float4 (&output_terms)[1056])
{
    Product product;
    LoadProduct(gl_WorkGroupID, product, constants);
    float4 sums[16];
    float4 token_factors[2];
    float4 output_factors[2];
    uint4 fetched_inputs[2];
    ulong own_inputs;
    uint4 fetched_weights[2];
    ulong own_weights;
    float4 totals[16];
    if ((GroupX(gl_WorkGroupID) * 64u) >= product.tokens)
    {
        return;
    }
    uint first_token = (GroupX(gl_WorkGroupID) * 64u) + FirstToken(gl_LocalInvocationID);
    bool has_work = first_token < product.tokens;
    uint param = GroupX(gl_WorkGroupID);
    ulong param_1 = ReorderedInputs(param, gl_WorkGroupID, constants);
    uint param_2 = 4u * Thread(gl_LocalInvocationID);
    own_inputs = WordAt(param_1, param_2);
    uint param_3 = GroupY(gl_WorkGroupID);
    ulong param_4 = ReorderedWeights(param_3, gl_WorkGroupID, constants);
    uint param_5 = 4u * Thread(gl_LocalInvocationID);
    own_weights = WordAt(param_4, param_5);
    uint param_6 = 0u;
    Fetch(param_6, fetched_inputs, own_inputs, fetched_weights, own_weights);
    uint minus_zero = 2147483648u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 16u; i++)
    {
        uint4 param_7 = uint4(minus_zero, minus_zero, minus_zero, minus_zero);
        totals[i] = FromBits4(param_7);
    }
    uint _step = 0u;
    uint group = 0u;
    #pragma clang loop unroll(disable)
    for (uint chain = 1u; chain <= 16u; chain++)
    {
        ClearSums(sums);
        #pragma clang loop unroll(disable)
        for (; group < (chain * constants.args.groups); _step++)
        {
            uint groups = min(8u, ((chain * constants.args.groups) - group));
            group += groups;
            uint param_8 = _step;
            StoreTerms(param_8, gl_LocalInvocationID, token_terms, output_terms, fetched_inputs, fetched_weights);
            threadgroup_barrier(mem_flags::mem_threadgroup);
            uint param_9 = group;
            Fetch(param_9, fetched_inputs, own_inputs, fetched_weights, own_weights);
            if (has_work && (groups == 8u))
            {
                uint param_10 = _step;
                MultiplyStep(param_10, gl_LocalInvocationID, sums, token_factors, token_terms, output_factors, output_terms);
            }
            else
            {
                if (has_work)
                {
                    #pragma clang loop unroll(disable)
                    for (uint term = 0u; term < (2u * groups); term++)
                    {
                        uint param_11 = _step;
                        uint param_12 = term;
                        ReadTerm(param_11, param_12, gl_LocalInvocationID, token_factors, token_terms, output_factors, output_terms);
                        #pragma clang loop unroll(full)
                        for (uint token = 0u; token < 8u; token++)
                        {
                            uint param_13 = token;
                            AddTerm(param_13, sums, token_factors, output_factors);
                        }
                    }
                }
            }
        }
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 64u; i_1++)
        {
            float param_14 = totals[i_1 / 4u][i_1 % 4u];
            float param_15 = sums[i_1 / 4u][i_1 % 4u];
            totals[i_1 / 4u][i_1 % 4u] = Add(param_14, param_15);
        }
    }
    #pragma clang loop unroll(full)
    for (uint token_1 = 0u; token_1 < 8u; token_1++)
    {
        if ((first_token + token_1) >= product.tokens)
        {
            return;
        }
        uint param_16 = first_token + token_1;
        ulong result = ResultOf(param_16, product, constants);
        #pragma clang loop unroll(full)
        for (uint quad = 0u; quad < 2u; quad++)
        {
            uint param_17 = quad;
            ulong param_18 = result;
            uint param_19 = (GroupY(gl_WorkGroupID) * 128u) + FirstOutput(param_17, gl_LocalInvocationID);
            float4 param_20 = totals[(2u * token_1) + quad];
            WriteQuad(param_18, param_19, param_20, product, constants);
        }
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup float4 token_terms[544];
    threadgroup float4 output_terms[1056];
    Main(constants, thread_id, group_id, token_terms, output_terms);
}
