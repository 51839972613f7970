// Generated from kernels/choose_positions.comp by `python3 tools/metal/generate.py`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

using namespace metal;

struct FourWords;
struct OneWord;

struct RowsAt
{
    ulong start;
    ulong stride_bytes;
};

struct FourWords
{
    uint4 words;
};

struct OneWord
{
    uint word;
};

struct RowsAt_1
{
    ulong start;
    ulong stride_bytes;
};

struct ChoosePositionsArguments
{
    RowsAt_1 scores;
    RowsAt_1 chosen;
    ulong earlier_tallies;
    ulong tallies;
    uint first_position;
    uint top_k;
    uint chunks;
    uint chunk_positions;
    uint counted_bits;
};

struct Constants
{
    ChoosePositionsArguments args;
};

constant uint kVariant0 = VARIANT_0;
constant bool kLists = (kVariant0 == 1u);
constant uint kVariant1 = VARIANT_1;
constant bool kFlushes = FLUSHES;

static inline __attribute__((always_inline))
uint Thread(thread uint3& gl_LocalInvocationID)
{
    return gl_LocalInvocationID.x;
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
ulong TallyOf(thread const ulong& tallies, thread const uint& chunk, thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    ulong param = tallies;
    uint param_1 = ((GroupY(gl_WorkGroupID) * constants.args.chunks) + chunk) * 20u;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint4 Load4(thread const ulong& at)
{
    return (reinterpret_cast<device FourWords*>(at))->words;
}

static inline __attribute__((always_inline))
void SumRuns(thread const uint& addend, thread uint3& gl_LocalInvocationID, threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16])
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    addends[Thread(gl_LocalInvocationID)] = addend;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (Thread(gl_LocalInvocationID) < 16u)
    {
        uint total = 0u;
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 8u; i++)
        {
            total += addends[(Thread(gl_LocalInvocationID) * 8u) + i];
        }
        run_totals[Thread(gl_LocalInvocationID)] = total;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
}

static inline __attribute__((always_inline))
void SumCounts(thread uint3& gl_LocalInvocationID, threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16], threadgroup uint (&counts)[2048])
{
    threadgroup_barrier(mem_flags::mem_threadgroup);
    uint digit = Thread(gl_LocalInvocationID) / 8u;
    uint sum = 0u;
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 128u; i += 8u)
    {
        sum += counts[(digit * 128u) + ((Thread(gl_LocalInvocationID) + i) % 128u)];
    }
    uint param = sum;
    SumRuns(param, gl_LocalInvocationID, addends, run_totals);
}

static inline __attribute__((always_inline))
void SettleDigit(thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16], threadgroup uint (&counts)[2048], thread uint& wanted, thread uint& above, thread uint& threshold, thread uint& all_tied, thread uint& tied)
{
    ulong param = constants.args.earlier_tallies;
    uint param_1 = min(Thread(gl_LocalInvocationID), (constants.args.chunks - 1u));
    ulong tally = TallyOf(param, param_1, gl_WorkGroupID, constants);
    uint4 own[4];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 4u; i++)
    {
        ulong param_2 = tally;
        uint param_3 = 4u * i;
        ulong param_4 = WordAt(param_2, param_3);
        own[i] = Load4(param_4);
    }
    ulong param_5 = tally;
    uint param_6 = 16u;
    ulong param_7 = WordAt(param_5, param_6);
    uint4 state = Load4(param_7);
    uint _0;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 16u; i_1++)
    {
        if (Thread(gl_LocalInvocationID) < constants.args.chunks)
        {
            _0 = own[i_1 / 4u][i_1 % 4u];
        }
        else
        {
            _0 = 0u;
        }
        counts[(i_1 * 128u) + Thread(gl_LocalInvocationID)] = _0;
    }
    SumCounts(gl_LocalInvocationID, addends, run_totals, counts);
    wanted = state.y;
    above = state.z;
    uint digit = 15u;
    uint _1;
    #pragma clang loop unroll(full)
    for (uint i_2 = 15u; i_2 > 0u; i_2--)
    {
        uint total = run_totals[i_2];
        bool is_all_chosen = (digit == i_2) && (total < wanted);
        wanted -= (is_all_chosen ? total : 0u);
        if (is_all_chosen)
        {
            _1 = own[i_2 / 4u][i_2 % 4u];
        }
        else
        {
            _1 = 0u;
        }
        above += _1;
        digit -= uint(is_all_chosen);
    }
    threshold = state.x | (digit << (32u - constants.args.counted_bits));
    all_tied = run_totals[digit];
    tied = counts[(digit * 128u) + Thread(gl_LocalInvocationID)];
}

static inline __attribute__((always_inline))
uint GroupX(thread uint3& gl_WorkGroupID)
{
    return gl_WorkGroupID.x;
}

static inline __attribute__((always_inline))
uint SumOfFirst(thread const uint& threads, threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16])
{
    uint sum = 0u;
    for (uint run = 0u; run < (threads / 8u); run++)
    {
        sum += run_totals[run];
    }
    uint _2 = (threads / 8u) * 8u;
    for (uint i = _2; i < threads; i++)
    {
        sum += addends[i];
    }
    return sum;
}

static inline __attribute__((always_inline))
uint ChunkStart(thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    return GroupX(gl_WorkGroupID) * constants.args.chunk_positions;
}

static inline __attribute__((always_inline))
uint Visible(thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    return (constants.args.first_position + GroupY(gl_WorkGroupID)) + 1u;
}

static inline __attribute__((always_inline))
uint ChunkEnd(thread uint3& gl_WorkGroupID, constant Constants& constants)
{
    return min((ChunkStart(gl_WorkGroupID, constants) + constants.args.chunk_positions), Visible(gl_WorkGroupID, constants));
}

static inline __attribute__((always_inline))
uint QuadStart(thread const uint& first, thread const uint& quad, thread uint3& gl_LocalInvocationID)
{
    uint _3;
    if (kLists)
    {
        _3 = (Thread(gl_LocalInvocationID) * 8u) + quad;
    }
    else
    {
        _3 = (quad * 128u) + Thread(gl_LocalInvocationID);
    }
    return first + (4u * _3);
}

static inline __attribute__((always_inline))
ulong ValueAt(thread const RowsAt& rows, thread const uint& row, thread const uint& column)
{
    ulong param = rows.start + (rows.stride_bytes * ulong(row));
    uint param_1 = column;
    return WordAt(param, param_1);
}

static inline __attribute__((always_inline))
uint RankOf(thread const uint& bits)
{
    uint magnitude = bits & 2147483647u;
    uint _4;
    if (bits == magnitude)
    {
        _4 = 2147483648u + magnitude;
    }
    else
    {
        _4 = 2147483648u - magnitude;
    }
    uint rank = _4;
    uint _5;
    if (magnitude > 2139095040u)
    {
        _5 = 4294967295u;
    }
    else
    {
        _5 = (magnitude < 8388608u) ? 2147483648u : rank;
    }
    return _5;
}

static inline __attribute__((always_inline))
void LoadRanks(thread const uint& first, thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread uint (&ranks)[32])
{
    uint4 quads[8];
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 8u; i++)
    {
        uint param = first;
        uint param_1 = i;
        RowsAt _6;
        _6.start = constants.args.scores.start;
        _6.stride_bytes = constants.args.scores.stride_bytes;
        RowsAt param_2 = _6;
        uint param_3 = GroupY(gl_WorkGroupID);
        uint param_4 = min(QuadStart(param, param_1, gl_LocalInvocationID), (((Visible(gl_WorkGroupID, constants) - 1u) / 4u) * 4u));
        ulong param_5 = ValueAt(param_2, param_3, param_4);
        quads[i] = Load4(param_5);
    }
    uint _7;
    #pragma clang loop unroll(full)
    for (uint i_1 = 0u; i_1 < 32u; i_1++)
    {
        uint param_6 = first;
        uint param_7 = i_1 / 4u;
        if ((QuadStart(param_6, param_7, gl_LocalInvocationID) + (i_1 % 4u)) < Visible(gl_WorkGroupID, constants))
        {
            uint param_8 = quads[i_1 / 4u][i_1 % 4u];
            _7 = RankOf(param_8);
        }
        else
        {
            _7 = 0u;
        }
        ranks[i_1] = _7;
    }
}

static inline __attribute__((always_inline))
uint CountOnes(thread const uint& bits)
{
    return uint(int(popcount(bits)));
}

static inline __attribute__((always_inline))
void Store(thread const ulong& at, thread const uint& word)
{
    (reinterpret_cast<device OneWord*>(at))->word = word;
}

static inline __attribute__((always_inline))
void ListChosen(thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread uint (&ranks)[32], threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16], thread uint& wanted, thread uint& above, thread uint& threshold, thread uint& all_tied, thread uint& tied)
{
    uint passed_over = all_tied - wanted;
    uint param = above;
    SumRuns(param, gl_LocalInvocationID, addends, run_totals);
    uint param_1 = GroupX(gl_WorkGroupID);
    uint earlier_above = SumOfFirst(param_1, addends, run_totals);
    uint param_2 = tied;
    SumRuns(param_2, gl_LocalInvocationID, addends, run_totals);
    uint param_3 = GroupX(gl_WorkGroupID);
    uint earlier_tied = SumOfFirst(param_3, addends, run_totals);
    uint _8 = ChunkStart(gl_WorkGroupID, constants);
    uint _9;
    uint _10;
    uint _11;
    uint _12;
    #pragma clang loop unroll(disable)
    for (uint first = _8; first < ChunkEnd(gl_WorkGroupID, constants); first += 4096u)
    {
        uint param_4 = first;
        LoadRanks(param_4, gl_LocalInvocationID, gl_WorkGroupID, constants, ranks);
        uint above_mask = 0u;
        uint tied_mask = 0u;
        uint nan_mask = 0u;
        #pragma clang loop unroll(full)
        for (uint i = 0u; i < 32u; i++)
        {
            if (ranks[i] > threshold)
            {
                _9 = 1u << i;
            }
            else
            {
                _9 = 0u;
            }
            above_mask |= _9;
            if (ranks[i] == threshold)
            {
                _10 = 1u << i;
            }
            else
            {
                _10 = 0u;
            }
            tied_mask |= _10;
            if (ranks[i] == 4294967295u)
            {
                _11 = 1u << i;
            }
            else
            {
                _11 = 0u;
            }
            nan_mask |= _11;
        }
        uint param_5 = above_mask;
        uint param_6 = tied_mask;
        uint param_7 = (CountOnes(param_5) << uint(16)) | CountOnes(param_6);
        SumRuns(param_7, gl_LocalInvocationID, addends, run_totals);
        uint param_8 = Thread(gl_LocalInvocationID);
        uint before = SumOfFirst(param_8, addends, run_totals);
        uint ties = earlier_tied + (before & 65535u);
        uint place = ((earlier_above + (before >> uint(16))) + max(ties, passed_over)) - passed_over;
        uint _13 = above_mask | tied_mask;
        #pragma clang loop unroll(disable)
        for (uint left = _13; left != 0u; left &= (left - 1u))
        {
            uint bit = left & (~(left - 1u));
            bool is_tied = (tied_mask & bit) != 0u;
            ties += uint(is_tied);
            bool _14 = (!is_tied) || (ties > passed_over);
            bool _15;
            if (_14)
            {
                _15 = place < constants.args.top_k;
            }
            else
            {
                _15 = _14;
            }
            if (_15)
            {
                RowsAt _16;
                _16.start = constants.args.chosen.start;
                _16.stride_bytes = constants.args.chosen.stride_bytes;
                RowsAt param_9 = _16;
                uint param_10 = GroupY(gl_WorkGroupID);
                uint param_11 = place;
                if ((nan_mask & bit) != 0u)
                {
                    _12 = 4294967295u;
                }
                else
                {
                    uint param_12 = first;
                    uint param_13 = 0u;
                    uint param_14 = bit - 1u;
                    _12 = QuadStart(param_12, param_13, gl_LocalInvocationID) + CountOnes(param_14);
                }
                ulong param_15 = ValueAt(param_9, param_10, param_11);
                uint param_16 = _12;
                Store(param_15, param_16);
                place++;
            }
        }
        uint param_17 = 128u;
        uint in_round = SumOfFirst(param_17, addends, run_totals);
        earlier_above += (in_round >> uint(16));
        earlier_tied += (in_round & 65535u);
    }
}

static inline __attribute__((always_inline))
void Store4(thread const ulong& at, thread const uint4& words)
{
    (reinterpret_cast<device FourWords*>(at))->words = words;
}

static inline __attribute__((always_inline))
void CountDigit(thread uint3& gl_LocalInvocationID, thread uint3& gl_WorkGroupID, constant Constants& constants, thread uint (&ranks)[32], threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16], threadgroup uint (&counts)[2048], thread uint& wanted, thread uint& above, thread uint& threshold)
{
    #pragma clang loop unroll(full)
    for (uint i = 0u; i < 16u; i++)
    {
        counts[(i * 128u) + Thread(gl_LocalInvocationID)] = 0u;
    }
    uint _17 = ChunkStart(gl_WorkGroupID, constants);
    #pragma clang loop unroll(disable)
    for (uint first = _17; first < ChunkEnd(gl_WorkGroupID, constants); first += 4096u)
    {
        uint param = first;
        LoadRanks(param, gl_LocalInvocationID, gl_WorkGroupID, constants, ranks);
        #pragma clang loop unroll(full)
        for (uint i_1 = 0u; i_1 < 32u; i_1++)
        {
            uint digit = (ranks[i_1] - threshold) >> (28u - constants.args.counted_bits);
            if (digit < 16u)
            {
                uint _18 = (digit * 128u) + Thread(gl_LocalInvocationID);
                counts[_18]++;
            }
        }
    }
    SumCounts(gl_LocalInvocationID, addends, run_totals, counts);
    ulong param_1 = constants.args.tallies;
    uint param_2 = GroupX(gl_WorkGroupID);
    ulong tally = TallyOf(param_1, param_2, gl_WorkGroupID, constants);
    if (Thread(gl_LocalInvocationID) < 16u)
    {
        ulong param_3 = tally;
        uint param_4 = Thread(gl_LocalInvocationID);
        ulong param_5 = WordAt(param_3, param_4);
        uint param_6 = run_totals[Thread(gl_LocalInvocationID)];
        Store(param_5, param_6);
    }
    if (Thread(gl_LocalInvocationID) == GroupX(gl_WorkGroupID))
    {
        ulong param_7 = tally;
        uint param_8 = 16u;
        ulong param_9 = WordAt(param_7, param_8);
        uint4 param_10 = uint4(threshold, wanted, above, 0u);
        Store4(param_9, param_10);
    }
}

static inline __attribute__((always_inline))
void Main(constant Constants& constants, uint3 gl_LocalInvocationID, uint3 gl_WorkGroupID, threadgroup uint (&addends)[128], threadgroup uint (&run_totals)[16], threadgroup uint (&counts)[2048])
{
    uint threshold = 0u;
    uint wanted = constants.args.top_k;
    uint above = 0u;
    uint ranks[32];
    uint all_tied;
    uint tied;
    if (constants.args.counted_bits != 0u)
    {
        SettleDigit(gl_LocalInvocationID, gl_WorkGroupID, constants, addends, run_totals, counts, wanted, above, threshold, all_tied, tied);
    }
    if (kLists)
    {
        ListChosen(gl_LocalInvocationID, gl_WorkGroupID, constants, ranks, addends, run_totals, wanted, above, threshold, all_tied, tied);
    }
    else
    {
        CountDigit(gl_LocalInvocationID, gl_WorkGroupID, constants, ranks, addends, run_totals, counts, wanted, above, threshold);
    }
}

[[max_total_threads_per_threadgroup(128)]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{
    threadgroup uint addends[128];
    threadgroup uint run_totals[16];
    threadgroup uint counts[2048];
    Main(constants, thread_id, group_id, addends, run_totals, counts);
}
