// Generated from kernels/decode.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct OneWord;
struct FourWords;

struct OneWord
{
    uint word;
};

struct FourWords
{
    uint4 words;
};

struct Decoding
{
    ulong coded;
    ulong values;
    ulong scales;
    uint words;
    uint first_group;
};

struct Decoding_1
{
    ulong coded;
    ulong values;
    ulong scales;
    uint words;
    uint first_group;
};

struct DecodeArguments
{
    ulong list;
    Decoding_1 only;
    uint expert_groups;
    uint groups;
    uint first_stream;
};

struct Constants
{
    DecodeArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant uint kVariant1 = VARIANT_1;
constant bool kFlushes = FLUSHES;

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
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
void LoadDecoding(thread uint3& gl_WorkGroupID, thread Decoding& decoding, constant Constants& constants)
{
    Decoding _0;
    _0.coded = constants.args.only.coded;
    _0.values = constants.args.only.values;
    _0.scales = constants.args.only.scales;
    _0.words = constants.args.only.words;
    _0.first_group = constants.args.only.first_group;
    decoding = _0;
    if (constants.args.list == 0ul)
    {
        return;
    }
    ulong param = constants.args.list;
    uint param_1 = 8u * GroupY(gl_WorkGroupID);
    ulong entry = WordAt(param, param_1);
    ulong param_2 = entry;
    uint4 first = Load4(param_2);
    ulong param_3 = entry;
    uint param_4 = 4u;
    ulong param_5 = WordAt(param_3, param_4);
    uint4 second = Load4(param_5);
    decoding.coded = ulong(first.x) | (ulong(first.y) << ulong(32));
    decoding.values = ulong(first.z) | (ulong(first.w) << ulong(32));
    decoding.scales = ulong(second.x) | (ulong(second.y) << ulong(32));
    decoding.words = second.z;
    decoding.first_group = second.w;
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
uint ThreadOfGrid(thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID)
{
    return (GroupX(gl_WorkGroupID) * 128u) + Thread(gl_LocalInvocationID);
}

static inline __attribute__((always_inline))
uint Lane(thread uint3& gl_LocalInvocationID)
{
    return Thread(gl_LocalInvocationID) % 64u;
}

static inline __attribute__((always_inline))
uint Load(thread const ulong& at)
{
    return (reinterpret_cast<device OneWord*>(at))->word;
}

static inline __attribute__((always_inline))
void OpenStream(thread const uint& index, thread const uint& fixed_words, thread Decoding& decoding, thread ulong& stream, thread uint& last_word, thread uint& end_bit)
{
    ulong param = decoding.coded;
    uint param_1 = 8u + index;
    ulong entry = WordAt(param, param_1);
    ulong param_2 = entry;
    uint start = min((Load(param_2) / 4u), (decoding.words - fixed_words));
    ulong param_3 = decoding.coded;
    uint param_4 = start;
    stream = WordAt(param_3, param_4);
    last_word = (decoding.words - 1u) - start;
    ulong param_5 = entry;
    uint param_6 = 1u;
    ulong param_7 = WordAt(param_5, param_6);
    end_bit = (Load(param_7) - (4u * start)) * 8u;
}

static inline __attribute__((always_inline))
void TabulateCodes(thread uint3& gl_LocalInvocationID, thread Decoding& decoding, threadgroup uint (&value_pairs)[512], threadgroup uint (&short_heads)[2])
{
    ulong param = decoding.coded;
    uint param_1 = (Thread(gl_LocalInvocationID) / 64u) * 4u;
    ulong code = WordAt(param, param_1);
    ulong param_2 = code;
    uint param_3 = Thread(gl_LocalInvocationID) % 4u;
    ulong param_4 = WordAt(param_2, param_3);
    uint firsts = Load(param_4);
    ulong param_5 = code;
    uint param_6 = (Thread(gl_LocalInvocationID) / 16u) % 4u;
    ulong param_7 = WordAt(param_5, param_6);
    uint second = (Load(param_7) >> (((Thread(gl_LocalInvocationID) / 4u) % 4u) * 8u)) & 15u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        value_pairs[(4u * Thread(gl_LocalInvocationID)) + i] = ((firsts >> (8u * i)) & 15u) | (second << uint(4));
    }
    if ((Thread(gl_LocalInvocationID) % 64u) == 3u)
    {
        short_heads[Thread(gl_LocalInvocationID) / 64u] = firsts >> uint(24);
    }
}

static inline __attribute__((always_inline))
uint WordOfStream(thread const uint& index, thread ulong& stream, thread uint& last_word)
{
    ulong param = stream;
    uint param_1 = min(index, last_word);
    ulong param_2 = WordAt(param, param_1);
    return Load(param_2);
}

static inline __attribute__((always_inline))
uint FirstOfStream(thread uint3& gl_LocalInvocationID)
{
    return Thread(gl_LocalInvocationID) - Lane(gl_LocalInvocationID);
}

static inline __attribute__((always_inline))
uint SelectBits(thread const uint& mask, thread const uint& a, thread const uint& b)
{
    return b ^ ((a ^ b) & mask);
}

static inline __attribute__((always_inline))
uint FindLongHeads(thread const uint& group, thread const uint& least, thread uint (&planes)[16])
{
    uint carry = 0u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 3u; i++)
    {
        uint addend = 0u - (((8u - least) >> i) & 1u);
        uint param = carry ^ addend;
        uint param_1 = planes[(4u * group) + i];
        uint param_2 = carry;
        carry = SelectBits(param, param_1, param_2);
    }
    return carry;
}

static inline __attribute__((always_inline))
uint CountOnes(thread const uint& bits)
{
    return uint(int(popcount(bits)));
}

static inline __attribute__((always_inline))
void SumOverLanes(thread const uint& first, thread const uint& count, thread uint3& gl_LocalInvocationID, threadgroup uint (&sums)[256], threadgroup uint (&run_totals)[16])
{
    bool has_run = Thread(gl_LocalInvocationID) < 16u;
    uint run = first + (Thread(gl_LocalInvocationID) * 8u);
    sums[first + Thread(gl_LocalInvocationID)] = count;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint run_sums[8];
    if (has_run)
    {
        uint sum = 0u;
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 8u; i++)
        {
            sum += sums[run + i];
            run_sums[i] = sum;
        }
        run_totals[Thread(gl_LocalInvocationID)] = sum;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (has_run)
    {
        uint before = 0u;
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 7u; i_1++)
        {
            uint total = run_totals[((Thread(gl_LocalInvocationID) / 8u) * 8u) + i_1];
            before += ((i_1 < (Thread(gl_LocalInvocationID) % 8u)) ? total : 0u);
        }
        #pragma clang loop unroll(full)
        for (uint i_2 = 0u; i_2 < 8u; i_2++)
        {
            sums[run + i_2] = before + run_sums[i_2];
        }
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
}

static inline __attribute__((always_inline))
uint BitsAt(thread const uint& bit, thread ulong& stream, thread uint& last_word)
{
    uint param = (bit / 32u) + 1u;
    uint param_1 = bit / 32u;
    ulong both = (ulong(WordOfStream(param, stream, last_word)) << ulong(32)) | ulong(WordOfStream(param_1, stream, last_word));
    return uint(both >> ulong(bit % 32u));
}

static inline __attribute__((always_inline))
uint Deposit(thread const uint& bits, thread const uint& mask)
{
    uint spread = bits & 255u;
    #pragma clang loop unroll(full)
    for (uint i = 8u; i < 32u; i += 8u)
    {
        uint param = mask << (32u - i);
        spread |= (((bits >> CountOnes(param)) & 255u) << i);
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 7u; i_1++)
    {
        uint param_1 = ((~mask) & (16843009u << i_1)) * (255u >> i_1);
        uint param_2 = spread << uint(1);
        uint param_3 = spread;
        spread = SelectBits(param_1, param_2, param_3);
    }
    return spread & mask;
}

static inline __attribute__((always_inline))
uint FindTailed(thread const uint& group, thread uint (&planes)[16])
{
    return ((planes[4u * group] & planes[(4u * group) + 1u]) & planes[(4u * group) + 2u]) & planes[(4u * group) + 3u];
}

static inline __attribute__((always_inline))
uint DivideUp(thread const uint& a, thread const uint& b)
{
    return ((a + b) - 1u) / b;
}

static inline __attribute__((always_inline))
uint SkipTails(thread const uint& first_bit, thread const uint& lane_words, thread const uint& tails, thread uint3& gl_LocalInvocationID, thread ulong& stream, thread uint& last_word, threadgroup uint (&sums)[256])
{
    uint lane = 0u;
    uint passed = 0u;
    #pragma clang loop unroll(full)
    for (uint _step = 32u; _step > 0u; _step /= 2u)
    {
        uint sum = sums[(((128u + FirstOfStream(gl_LocalInvocationID)) + lane) + _step) - 1u];
        bool is_before = sum < (tails << uint(16));
        passed = is_before ? sum : passed;
        lane += (is_before ? _step : 0u);
    }
    uint left = tails - (passed >> uint(16));
    uint bit = first_bit + ((lane * lane_words) * 32u);
    uint param = bit;
    uint bits = BitsAt(param, stream, last_word);
    #pragma clang loop unroll(disable)
    for (uint i = 1u; i < lane_words; i++)
    {
        uint param_1 = bits;
        if (CountOnes(param_1) < left)
        {
            uint param_2 = bits;
            left -= CountOnes(param_2);
            bit += 32u;
            uint param_3 = bit;
            bits = BitsAt(param_3, stream, last_word);
        }
    }
    uint width = 0u;
    #pragma clang loop unroll(full)
    for (uint _step_1 = 16u; _step_1 > 0u; _step_1 /= 2u)
    {
        uint param_4 = bits << ((32u - _step_1) - width);
        width += ((CountOnes(param_4) < left) ? _step_1 : 0u);
    }
    return (bit + width) + min(tails, 1u);
}

static inline __attribute__((always_inline))
uint ReadTails(thread const uint& group, thread const uint& first_bit, thread ulong& stream, thread uint& last_word, thread uint (&planes)[16])
{
    uint param = group;
    uint tailed = FindTailed(param, planes);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 3u; i++)
    {
        uint _1 = (4u * group) + i;
        planes[_1] ^= tailed;
    }
    uint bit = first_bit;
    #pragma clang loop unroll(disable)
    while (tailed != 0u)
    {
        uint param_1 = bit;
        uint ends = max(BitsAt(param_1, stream, last_word), 1u);
        uint taken = 0u;
        #pragma clang loop unroll(disable)
        while (min(tailed, ends) != 0u)
        {
            uint param_2 = ends ^ (ends - 1u);
            uint next = CountOnes(param_2);
            uint zeros = (next - taken) - 1u;
            uint weight = tailed & (0u - tailed);
            #pragma clang loop unroll(full)
            for (uint i_1 = 0u; i_1 < 3u; i_1++)
            {
                if (((zeros >> i_1) & 1u) != 0u)
                {
                    uint _2 = (4u * group) + i_1;
                    planes[_2] |= weight;
                }
            }
            tailed ^= weight;
            ends &= (ends - 1u);
            taken = next;
        }
        bit += taken;
    }
    return bit;
}

static inline __attribute__((always_inline))
uint4 Transpose(thread const uint& group, thread uint (&planes)[16])
{
    uint4 pairs;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i += 2u)
    {
        uint even = planes[(4u * group) + i];
        uint odd = planes[((4u * group) + i) + 1u];
        uint param = 1431655765u;
        uint param_1 = even;
        uint param_2 = odd << uint(1);
        pairs[i] = SelectBits(param, param_1, param_2);
        uint param_3 = 1431655765u;
        uint param_4 = even >> uint(1);
        uint param_5 = odd;
        pairs[i + 1u] = SelectBits(param_3, param_4, param_5);
    }
    uint4 words;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 2u; i_1++)
    {
        uint param_6 = 858993459u;
        uint param_7 = pairs[i_1];
        uint param_8 = pairs[i_1 + 2u] << uint(2);
        words[i_1] = SelectBits(param_6, param_7, param_8);
        uint param_9 = 858993459u;
        uint param_10 = pairs[i_1] >> uint(2);
        uint param_11 = pairs[i_1 + 2u];
        words[i_1 + 2u] = SelectBits(param_9, param_10, param_11);
    }
    return words;
}

static inline __attribute__((always_inline))
uint4 LookUp(thread const uint4& indexes, thread const uint& flag, threadgroup uint (&value_pairs)[512])
{
    uint4 values = uint4(0u);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 16u; i++)
    {
        uint _3 = i / 4u;
        values[_3] += (value_pairs[((indexes[i / 4u] >> ((i % 4u) * 8u)) & 255u) | (flag << uint(8))] << ((i % 4u) * 8u));
    }
    return values;
}

static inline __attribute__((always_inline))
void Store4(thread const ulong& at, thread const uint4& words)
{
    (reinterpret_cast<device FourWords*>(at))->words = words;
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup uint (&value_pairs)[512], threadgroup uint (&short_heads)[2], threadgroup uint (&sums)[256], threadgroup uint (&run_totals)[16], threadgroup uint (&scales)[512])
{
    Decoding decoding;
    LoadDecoding(gl_WorkGroupID, decoding, constants);
    ulong stream;
    uint last_word;
    uint end_bit;
    uint planes[16];
    if (decoding.coded == 0ul)
    {
        return;
    }
    uint first_group = (((decoding.first_group / 256u) + constants.args.first_stream) * 256u) + (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) * 4u);
    uint index = min(first_group, (constants.args.expert_groups - 1u)) / 256u;
    uint groups = min(256u, (constants.args.expert_groups - (index * 256u)));
    uint own = min((Lane(gl_LocalInvocationID) * 4u), (groups - 4u));
    uint scale_word = (3u * groups) + (groups / 32u);
    uint param = index;
    uint param_1 = scale_word + 1u;
    OpenStream(param, param_1, decoding, stream, last_word, end_bit);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 12u; i++)
    {
        ulong param_2 = stream;
        uint param_3 = ((i / 4u) * groups) + own;
        ulong param_4 = WordAt(param_2, param_3);
        uint param_5 = i % 4u;
        ulong param_6 = WordAt(param_4, param_5);
        planes[((i % 4u) * 4u) + (i / 4u)] = Load(param_6);
    }
    ulong param_7 = stream;
    uint param_8 = (3u * groups) + (own / 32u);
    ulong param_9 = WordAt(param_7, param_8);
    uint flags = Load(param_9) >> (own % 32u);
    ulong param_10 = stream;
    uint param_11 = scale_word;
    ulong param_12 = WordAt(param_10, param_11);
    uint header = Load(param_12);
    TabulateCodes(gl_LocalInvocationID, decoding, value_pairs, short_heads);
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        scales[(Thread(gl_LocalInvocationID) * 4u) + i_1] = header - ((flags >> i_1) & 1u);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint exceptions = (header >> uint(8)) & 255u;
    uint _4 = Lane(gl_LocalInvocationID) + 1u;
    #pragma clang loop unroll(disable)
    for (uint i_2 = _4; i_2 <= exceptions; i_2 += 64u)
    {
        uint param_13 = scale_word + (i_2 / 2u);
        uint exception = WordOfStream(param_13, stream, last_word) >> ((i_2 % 2u) * 16u);
        scales[(FirstOfStream(gl_LocalInvocationID) * 4u) + (exception & 255u)] = exception >> uint(8);
    }
    uint count = 0u;
    uint long_heads[4];
    #pragma clang loop unroll(full)
    for (uint i_3 = 0u; i_3 < 4u; i_3++)
    {
        uint param_14 = i_3;
        uint param_15 = short_heads[(flags >> i_3) & 1u];
        long_heads[i_3] = FindLongHeads(param_14, param_15, planes);
        uint param_16 = long_heads[i_3];
        count += CountOnes(param_16);
    }
    uint param_17 = 0u;
    uint param_18 = count;
    SumOverLanes(param_17, param_18, gl_LocalInvocationID, sums, run_totals);
    uint first_fourth_bit = (scale_word * 32u) + ((exceptions + 1u) * 16u);
    uint bit = (first_fourth_bit + sums[Thread(gl_LocalInvocationID)]) - count;
    uint tails = 0u;
    #pragma clang loop unroll(full)
    for (uint i_4 = 0u; i_4 < 4u; i_4++)
    {
        uint param_19 = bit;
        uint param_20 = BitsAt(param_19, stream, last_word);
        uint param_21 = long_heads[i_4];
        planes[(4u * i_4) + 3u] = Deposit(param_20, param_21);
        uint param_22 = long_heads[i_4];
        bit += CountOnes(param_22);
        uint param_23 = i_4;
        uint param_24 = FindTailed(param_23, planes);
        tails += CountOnes(param_24);
    }
    uint first_tail_bit = first_fourth_bit + sums[(FirstOfStream(gl_LocalInvocationID) + (groups / 4u)) - 1u];
    uint param_25 = min((end_bit - first_tail_bit), 57344u);
    uint param_26 = 2048u;
    uint lane_words = DivideUp(param_25, param_26);
    uint ends = 0u;
    #pragma clang loop unroll(disable)
    for (uint i_5 = 0u; i_5 < lane_words; i_5++)
    {
        uint param_27 = first_tail_bit + (((Lane(gl_LocalInvocationID) * lane_words) + i_5) * 32u);
        uint param_28 = BitsAt(param_27, stream, last_word);
        ends += CountOnes(param_28);
    }
    uint param_29 = 128u;
    uint param_30 = (ends << uint(16)) | tails;
    SumOverLanes(param_29, param_30, gl_LocalInvocationID, sums, run_totals);
    uint place = first_group - decoding.first_group;
    if (place >= constants.args.groups)
    {
        return;
    }
    uint param_31 = first_tail_bit;
    uint param_32 = lane_words;
    uint param_33 = (sums[128u + Thread(gl_LocalInvocationID)] & 65535u) - tails;
    bit = SkipTails(param_31, param_32, param_33, gl_LocalInvocationID, stream, last_word, sums);
    uint own_scales = 0u;
    #pragma clang loop unroll(full)
    for (uint i_6 = 0u; i_6 < 4u; i_6++)
    {
        uint param_34 = i_6;
        uint param_35 = bit;
        uint _5 = ReadTails(param_34, param_35, stream, last_word, planes);
        bit = _5;
        ulong param_36 = decoding.values + (ulong(place) * 16ul);
        uint param_37 = 4u * i_6;
        uint param_38 = i_6;
        uint4 param_39 = Transpose(param_38, planes);
        uint param_40 = (flags >> i_6) & 1u;
        ulong param_41 = WordAt(param_36, param_37);
        uint4 param_42 = LookUp(param_39, param_40, value_pairs);
        Store4(param_41, param_42);
        own_scales |= ((scales[(Thread(gl_LocalInvocationID) * 4u) + i_6] & 255u) << (8u * i_6));
    }
    ulong param_43 = decoding.scales + ulong(place);
    uint param_44 = own_scales;
    Store(param_43, param_44);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup uint value_pairs[512];
    threadgroup uint short_heads[2];
    threadgroup uint sums[256];
    threadgroup uint run_totals[16];
    threadgroup uint scales[512];
    Main(constants, thread_id, group_id, value_pairs, short_heads, sums, run_totals, scales);
}
