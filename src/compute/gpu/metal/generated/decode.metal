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
void OpenStream(thread const uint& index, thread const uint& words_before, thread Decoding& decoding, thread ulong& scale_word, thread uint& last_word, thread uint& end_bit)
{
    ulong param = decoding.coded;
    uint param_1 = 8u + index;
    ulong entry = WordAt(param, param_1);
    ulong param_2 = entry;
    uint at = min(((Load(param_2) / 4u) + words_before), (decoding.words - 1u));
    ulong param_3 = decoding.coded;
    uint param_4 = at;
    scale_word = WordAt(param_3, param_4);
    last_word = (decoding.words - 1u) - at;
    ulong param_5 = entry;
    uint param_6 = 1u;
    ulong param_7 = WordAt(param_5, param_6);
    end_bit = (Load(param_7) - (4u * at)) * 8u;
}

static inline __attribute__((always_inline))
uint LoadWord(thread const uint& index, thread ulong& scale_word, thread uint& last_word)
{
    ulong param = scale_word;
    uint param_1 = min(index, last_word);
    ulong param_2 = WordAt(param, param_1);
    return Load(param_2);
}

static inline __attribute__((always_inline))
void TabulateCodes(thread uint3& gl_LocalInvocationID, thread Decoding& decoding, threadgroup uint4 (&head_addends)[2], threadgroup uint (&value_pairs)[256])
{
    uint2 entries = uint2(0u);
    #pragma clang loop unroll(full)
    for (uint flag = 0u; flag < 2u; flag++)
    {
        ulong param = decoding.coded;
        uint param_1 = flag * 4u;
        ulong code = WordAt(param, param_1);
        ulong param_2 = code;
        uint param_3 = (Thread(gl_LocalInvocationID) / 2u) % 4u;
        ulong param_4 = WordAt(param_2, param_3);
        uint lows = Load(param_4) >> ((Thread(gl_LocalInvocationID) % 2u) * 16u);
        ulong param_5 = code;
        uint param_6 = Thread(gl_LocalInvocationID) / 32u;
        ulong param_7 = WordAt(param_5, param_6);
        uint high = (Load(param_7) >> (((Thread(gl_LocalInvocationID) / 8u) % 4u) * 8u)) & 15u;
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 2u; i++)
        {
            entries[i] |= ((((lows >> (8u * i)) & 15u) | (high << uint(4))) << (16u * flag));
        }
        uint addend = 8u - (lows >> uint(8));
        if (Thread(gl_LocalInvocationID) == 7u)
        {
            head_addends[flag] = uint4(0u - (addend & 1u), 0u - ((addend >> uint(1)) & 1u), 0u - ((addend >> uint(2)) & 1u), 0u);
        }
    }
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 2u; i_1++)
    {
        value_pairs[(2u * Thread(gl_LocalInvocationID)) + i_1] = entries[i_1];
    }
}

static inline __attribute__((always_inline))
uint OwnStream(thread uint3& gl_LocalInvocationID)
{
    return Thread(gl_LocalInvocationID) / 64u;
}

static inline __attribute__((always_inline))
uint Fetch(thread const uint& index, thread const uint& groups, thread uint3& gl_LocalInvocationID, thread Decoding& decoding, thread ulong& scale_word, thread uint& last_word, thread uint& end_bit, threadgroup uint4 (&head_addends)[2], threadgroup uint (&value_pairs)[256], thread uint (&planes)[16], threadgroup uint (&held_words)[512], threadgroup uint (&scales)[512])
{
    uint own = min((Lane(gl_LocalInvocationID) * 4u), (groups - 4u));
    uint words_before = (3u * groups) + (groups / 32u);
    uint param = index;
    uint param_1 = words_before;
    OpenStream(param, param_1, decoding, scale_word, last_word, end_bit);
    ulong start = scale_word - ulong(words_before * 4u);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 12u; i++)
    {
        ulong param_2 = start;
        uint param_3 = ((i / 4u) * groups) + own;
        ulong param_4 = WordAt(param_2, param_3);
        uint param_5 = i % 4u;
        ulong param_6 = WordAt(param_4, param_5);
        planes[((i % 4u) * 4u) + (i / 4u)] = Load(param_6);
    }
    ulong param_7 = start;
    uint param_8 = (3u * groups) + (own / 32u);
    ulong param_9 = WordAt(param_7, param_8);
    uint flags = Load(param_9) >> (own % 32u);
    ulong param_10 = scale_word;
    uint scale = Load(param_10);
    uint4 words;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        uint param_11 = (i_1 * 64u) + Lane(gl_LocalInvocationID);
        words[i_1] = LoadWord(param_11, scale_word, last_word);
    }
    TabulateCodes(gl_LocalInvocationID, decoding, head_addends, value_pairs);
    #pragma clang loop unroll(full)
    for (uint i_2 = 0u; i_2 < 4u; i_2++)
    {
        held_words[((OwnStream(gl_LocalInvocationID) * 256u) + (i_2 * 64u)) + Lane(gl_LocalInvocationID)] = words[i_2];
    }
    #pragma clang loop unroll(full)
    for (uint i_3 = 0u; i_3 < 4u; i_3++)
    {
        scales[(Thread(gl_LocalInvocationID) * 4u) + i_3] = scale - ((flags >> i_3) & 1u);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return flags;
}

static inline __attribute__((always_inline))
uint ApplyExceptions(thread uint3& gl_LocalInvocationID, threadgroup uint (&held_words)[512], threadgroup uint (&scales)[512])
{
    uint count = (held_words[OwnStream(gl_LocalInvocationID) * 256u] >> uint(8)) & 255u;
    uint _1 = Lane(gl_LocalInvocationID) + 1u;
    #pragma clang loop unroll(disable)
    for (uint i = _1; i <= count; i += 64u)
    {
        uint exception = held_words[(OwnStream(gl_LocalInvocationID) * 256u) + (i / 2u)] >> ((i % 2u) * 16u);
        scales[(OwnStream(gl_LocalInvocationID) * 256u) + (exception & 255u)] = exception >> uint(8);
    }
    return (count + 1u) * 16u;
}

static inline __attribute__((always_inline))
uint SelectBits(thread const uint& mask, thread const uint& a, thread const uint& b)
{
    return b ^ ((a ^ b) & mask);
}

static inline __attribute__((always_inline))
uint FindLongHeads(thread const uint& group, thread const uint4& addend, thread uint (&planes)[16])
{
    uint carry = 0u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 3u; i++)
    {
        uint param = carry ^ addend[i];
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
uint BitsAt(thread const uint& bit, thread ulong& scale_word, thread uint& last_word)
{
    uint param = (bit / 32u) + 1u;
    uint param_1 = bit / 32u;
    ulong both = (ulong(LoadWord(param, scale_word, last_word)) << ulong(32)) | ulong(LoadWord(param_1, scale_word, last_word));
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
uint ReadFourthBits(thread const uint& first_bit, thread const uint& groups, thread const uint& flags, thread uint3& gl_LocalInvocationID, thread ulong& scale_word, thread uint& last_word, threadgroup uint4 (&head_addends)[2], threadgroup uint (&sums)[256], threadgroup uint (&run_totals)[16], thread uint (&planes)[16])
{
    uint count = 0u;
    uint long_heads[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param = i;
        uint4 param_1 = head_addends[(flags >> i) & 1u];
        long_heads[i] = FindLongHeads(param, param_1, planes);
        uint param_2 = long_heads[i];
        count += CountOnes(param_2);
    }
    uint param_3 = 0u;
    uint param_4 = count;
    SumOverLanes(param_3, param_4, gl_LocalInvocationID, sums, run_totals);
    uint bit = (first_bit + sums[Thread(gl_LocalInvocationID)]) - count;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 4u; i_1++)
    {
        uint param_5 = bit;
        uint param_6 = BitsAt(param_5, scale_word, last_word);
        uint param_7 = long_heads[i_1];
        planes[(4u * i_1) + 3u] = Deposit(param_6, param_7);
        uint param_8 = long_heads[i_1];
        bit += CountOnes(param_8);
    }
    return first_bit + sums[((OwnStream(gl_LocalInvocationID) * 64u) + (groups / 4u)) - 1u];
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
uint SkipTails(thread const uint& first_bit, thread const uint& lane_words, thread const uint& tails, thread uint3& gl_LocalInvocationID, thread ulong& scale_word, thread uint& last_word, threadgroup uint (&sums)[256])
{
    uint lane = 0u;
    uint passed = 0u;
    #pragma clang loop unroll(full)
    for (uint _step = 32u; _step > 0u; _step /= 2u)
    {
        uint sum = sums[(((128u + (OwnStream(gl_LocalInvocationID) * 64u)) + lane) + _step) - 1u];
        bool is_before = sum < (tails << uint(16));
        passed = is_before ? sum : passed;
        lane += (is_before ? _step : 0u);
    }
    uint left = tails - (passed >> uint(16));
    uint bit = first_bit + ((lane * lane_words) * 32u);
    uint param = bit;
    uint bits = BitsAt(param, scale_word, last_word);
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
            bits = BitsAt(param_3, scale_word, last_word);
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
uint FindOwnTails(thread const uint& first_bit, thread uint3& gl_LocalInvocationID, thread ulong& scale_word, thread uint& last_word, thread uint& end_bit, threadgroup uint (&sums)[256], threadgroup uint (&run_totals)[16], thread uint (&planes)[16])
{
    uint tails = 0u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param = i;
        uint param_1 = FindTailed(param, planes);
        tails += CountOnes(param_1);
    }
    uint param_2 = min((end_bit - first_bit), 57344u);
    uint param_3 = 2048u;
    uint lane_words = DivideUp(param_2, param_3);
    uint ends = 0u;
    #pragma clang loop unroll(disable)
    for (uint i_1 = 0u; i_1 < lane_words; i_1++)
    {
        uint param_4 = first_bit + (((Lane(gl_LocalInvocationID) * lane_words) + i_1) * 32u);
        uint param_5 = BitsAt(param_4, scale_word, last_word);
        ends += CountOnes(param_5);
    }
    uint param_6 = 128u;
    uint param_7 = (ends << uint(16)) | tails;
    SumOverLanes(param_6, param_7, gl_LocalInvocationID, sums, run_totals);
    uint param_8 = first_bit;
    uint param_9 = lane_words;
    uint param_10 = (sums[128u + Thread(gl_LocalInvocationID)] & 65535u) - tails;
    return SkipTails(param_8, param_9, param_10, gl_LocalInvocationID, scale_word, last_word, sums);
}

static inline __attribute__((always_inline))
uint ReadTails(thread const uint& group, thread const uint& first_bit, thread ulong& scale_word, thread uint& last_word, thread uint (&planes)[16])
{
    uint param = group;
    uint tailed = FindTailed(param, planes);
    uint bit = first_bit;
    uint4 totals = uint4(0u);
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 3u; i++)
    {
        uint _2 = (4u * group) + i;
        planes[_2] ^= tailed;
    }
    uint _3;
    #pragma clang loop unroll(disable)
    while (tailed != 0u)
    {
        uint param_1 = bit;
        uint bits = BitsAt(param_1, scale_word, last_word);
        #pragma clang loop unroll(full)
        for (uint turn = 0u; turn < 3u; turn++)
        {
            uint param_2 = ((~bits) & (bits - 1u)) & 127u;
            uint zeros = CountOnes(param_2);
            uint weight = tailed & (0u - tailed);
            #pragma clang loop unroll(full)
            for (uint i_1 = 0u; i_1 < 3u; i_1++)
            {
                totals[i_1] += (weight * (zeros >> i_1));
            }
            if (tailed != 0u)
            {
                _3 = zeros + 1u;
            }
            else
            {
                _3 = 0u;
            }
            bit += _3;
            bits = bits >> (zeros + 1u);
            tailed -= weight;
        }
    }
    #pragma clang loop unroll(full)
    for (uint i_2 = 0u; i_2 < 3u; i_2++)
    {
        uint _4 = (4u * group) + i_2;
        planes[_4] |= (totals[i_2] - (2u * totals[i_2 + 1u]));
    }
    return bit;
}

static inline __attribute__((always_inline))
uint4 Transpose(thread const uint& group, constant Constants& constants, thread uint (&planes)[16])
{
    uint zero = constants.args.groups % 4u;
    uint4 pairs;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i += 2u)
    {
        uint even = planes[(4u * group) + i];
        uint odd = planes[((4u * group) + i) + 1u];
        uint param = 1431655765u + zero;
        uint param_1 = even;
        uint param_2 = odd << uint(1);
        pairs[i] = SelectBits(param, param_1, param_2);
        uint param_3 = 1431655765u + zero;
        uint param_4 = even >> uint(1);
        uint param_5 = odd;
        pairs[i + 1u] = SelectBits(param_3, param_4, param_5);
    }
    uint4 words;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 2u; i_1++)
    {
        uint param_6 = 858993459u + zero;
        uint param_7 = pairs[i_1];
        uint param_8 = pairs[i_1 + 2u] << uint(2);
        words[i_1] = SelectBits(param_6, param_7, param_8);
        uint param_9 = 858993459u + zero;
        uint param_10 = pairs[i_1] >> uint(2);
        uint param_11 = pairs[i_1 + 2u];
        words[i_1 + 2u] = SelectBits(param_9, param_10, param_11);
    }
    return words;
}

static inline __attribute__((always_inline))
uint4 LookUp(thread const uint4& indexes, thread const uint& flag, threadgroup uint (&value_pairs)[256])
{
    uint2 halves;
    uint4 values;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        #pragma clang loop unroll(full)
        for (uint j = 0u; j < 2u; j++)
        {
            uint four = indexes[i] >> (16u * j);
            halves[j] = (value_pairs[four & 255u] + (value_pairs[(four >> uint(8)) & 255u] << uint(8))) >> (16u * flag);
        }
        values[i] = (halves.x & 65535u) | (halves.y << uint(16));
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
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup uint4 (&head_addends)[2], threadgroup uint (&value_pairs)[256], threadgroup uint (&sums)[256], threadgroup uint (&run_totals)[16], threadgroup uint (&held_words)[512], threadgroup uint (&scales)[512])
{
    Decoding decoding;
    LoadDecoding(gl_WorkGroupID, decoding, constants);
    ulong scale_word;
    uint last_word;
    uint end_bit;
    uint planes[16];
    if (decoding.coded == 0ul)
    {
        return;
    }
    uint first_stream = (decoding.first_group / 256u) + constants.args.first_stream;
    uint first_group = (first_stream * 256u) + (ThreadOfGrid(gl_LocalInvocationID, gl_WorkGroupID) * 4u);
    uint index = min(first_group, (constants.args.expert_groups - 1u)) / 256u;
    uint groups = min(256u, (constants.args.expert_groups - (index * 256u)));
    uint param = index;
    uint param_1 = groups;
    uint _5 = Fetch(param, param_1, gl_LocalInvocationID, decoding, scale_word, last_word, end_bit, head_addends, value_pairs, planes, held_words, scales);
    uint flags = _5;
    uint _6 = ApplyExceptions(gl_LocalInvocationID, held_words, scales);
    uint param_2 = _6;
    uint param_3 = groups;
    uint param_4 = flags;
    uint _7 = ReadFourthBits(param_2, param_3, param_4, gl_LocalInvocationID, scale_word, last_word, head_addends, sums, run_totals, planes);
    uint param_5 = _7;
    uint _8 = FindOwnTails(param_5, gl_LocalInvocationID, scale_word, last_word, end_bit, sums, run_totals, planes);
    uint bit = _8;
    uint place = first_group - decoding.first_group;
    if (place >= constants.args.groups)
    {
        return;
    }
    uint own_scales = 0u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        uint param_6 = i;
        uint param_7 = bit;
        uint _9 = ReadTails(param_6, param_7, scale_word, last_word, planes);
        bit = _9;
        ulong param_8 = decoding.values + (ulong(place) * 16ul);
        uint param_9 = 4u * i;
        uint param_10 = i;
        uint4 param_11 = Transpose(param_10, constants, planes);
        uint param_12 = (flags >> i) & 1u;
        ulong param_13 = WordAt(param_8, param_9);
        uint4 param_14 = LookUp(param_11, param_12, value_pairs);
        Store4(param_13, param_14);
        own_scales |= ((scales[(Thread(gl_LocalInvocationID) * 4u) + i] & 255u) << (8u * i));
    }
    ulong param_15 = decoding.scales + ulong(place);
    uint param_16 = own_scales;
    Store(param_15, param_16);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup uint4 head_addends[2];
    threadgroup uint value_pairs[256];
    threadgroup uint sums[256];
    threadgroup uint run_totals[16];
    threadgroup uint held_words[512];
    threadgroup uint scales[512];
    Main(constants, thread_id, group_id, head_addends, value_pairs, sums, run_totals, held_words, scales);
}
