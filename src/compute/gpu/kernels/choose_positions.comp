// Backend::ChoosePositions, for a chunk of positions (along x) of one token (along y).
//
// Scores become ranks, and the least rank that is chosen, the threshold, is found a digit at a
// time. In each pass, a workgroup adds up all chunks' counts from the pass before, which settles
// one more digit, and then counts the next digit in its own chunk. The last pass, variant 1, has
// the whole threshold, and lists the chosen positions.

ARGUMENTS(ChoosePositionsArguments);

CONSTANT bool kLists = kVariant0 == 1u;
CONSTANT uint kRoundQuads = kRoundPositions / kThreads / 4u;  // Of each thread.
CONSTANT uint kRunThreads = kThreads / kDigitValues;
CONSTANT uint kNanRank = 0xFFFFFFFFu;

SHARED(uint, counts, kDigitValues* kThreads);  // Each thread has a column of its own.
SHARED(uint, addends, kThreads);
SHARED(uint, run_totals, kDigitValues);

// A rank is tied if it starts with the digits that are settled.
uint threshold;
uint wanted;    // How many of the tied are chosen.
uint all_tied;  // In all chunks.
uint above;     // In chunk Thread(), as is `tied`.
uint tied;

uint ranks[4u * kRoundQuads];

FUNCTION uint RankOf(uint bits) {
  uint magnitude = bits & 0x7FFFFFFFu;
  uint rank = bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
  return magnitude > 0x7F800000u ? kNanRank : magnitude < 0x00800000u ? 0x80000000u : rank;
}

FUNCTION uint Visible() { return args.first_position + GroupY() + 1u; }
FUNCTION uint ChunkStart() { return GroupX() * args.chunk_positions; }
FUNCTION uint ChunkEnd() { return min(ChunkStart() + args.chunk_positions, Visible()); }

// Only listing needs each thread's positions to be consecutive, which is slower to load.
FUNCTION uint QuadStart(uint first, uint quad) {
  return first + 4u * (kLists ? Thread() * kRoundQuads + quad : quad * kThreads + Thread());
}

// Unseen positions get rank 0, which is below that of any score.
FUNCTION void LoadRanks(uint first) {
  uvec4 quads[kRoundQuads];
  UNROLL for (uint i = 0u; i < kRoundQuads; ++i) {
    quads[i] =
        Load4(ValueAt(args.scores, GroupY(), min(QuadStart(first, i), (Visible() - 1u) / 4u * 4u)));
  }
  UNROLL for (uint i = 0u; i < 4u * kRoundQuads; ++i) {
    ranks[i] = QuadStart(first, i / 4u) + i % 4u < Visible() ? RankOf(quads[i / 4u][i % 4u]) : 0u;
  }
}

// Every thread must call it. It sums the addends of each kRunThreads neighbours.
FUNCTION void SumRuns(uint addend) {
  barrier();
  addends[Thread()] = addend;
  barrier();
  if (Thread() < kDigitValues) {
    uint total = 0u;
    UNROLL for (uint i = 0u; i < kRunThreads; ++i) total += addends[Thread() * kRunThreads + i];
    run_totals[Thread()] = total;
  }
  barrier();
}

// After SumRuns, the sum of the addends of the first `threads`.
FUNCTION uint SumOfFirst(uint threads) {
  uint sum = 0u;
  for (uint run = 0u; run < threads / kRunThreads; ++run) sum += run_totals[run];
  for (uint i = threads / kRunThreads * kRunThreads; i < threads; ++i) sum += addends[i];
  return sum;
}

// Leaves the total of each digit's counts in `run_totals`.
FUNCTION void SumCounts() {
  barrier();
  uint digit = Thread() / kRunThreads;
  uint sum = 0u;
  // Each run starts at another place, to keep to its own banks.
  UNROLL for (uint i = 0u; i < kThreads; i += kRunThreads) {
    sum += counts[digit * kThreads + (Thread() + i) % kThreads];
  }
  SumRuns(sum);
}

FUNCTION Address TallyOf(Address tallies, uint chunk) {
  return WordAt(tallies, (GroupY() * args.chunks + chunk) * kTallyWords);
}

FUNCTION void SettleDigit() {
  Address tally = TallyOf(args.earlier_tallies, min(Thread(), args.chunks - 1u));
  uvec4 own[kDigitValues / 4u];
  UNROLL for (uint i = 0u; i < kDigitValues / 4u; ++i) own[i] = Load4(WordAt(tally, 4u * i));
  uvec4 state = Load4(WordAt(tally, kDigitValues));
  UNROLL for (uint i = 0u; i < kDigitValues; ++i) {
    counts[i * kThreads + Thread()] = Thread() < args.chunks ? own[i / 4u][i % 4u] : 0u;
  }
  SumCounts();

  wanted = state[1];
  above = state[2];
  uint digit = kDigitValues - 1u;
  UNROLL for (uint i = kDigitValues - 1u; i > 0u; --i) {
    uint total = run_totals[i];
    bool is_all_chosen = digit == i && total < wanted;
    wanted -= is_all_chosen ? total : 0u;
    above += is_all_chosen ? own[i / 4u][i % 4u] : 0u;
    digit -= is_all_chosen ? 1u : 0u;
  }
  threshold = state[0] | digit << (32u - args.counted_bits);
  all_tied = run_totals[digit];
  tied = counts[digit * kThreads + Thread()];
}

FUNCTION void CountDigit() {
  UNROLL for (uint i = 0u; i < kDigitValues; ++i) counts[i * kThreads + Thread()] = 0u;
  ROLLED for (uint first = ChunkStart(); first < ChunkEnd(); first += kRoundPositions) {
    LoadRanks(first);
    UNROLL for (uint i = 0u; i < 4u * kRoundQuads; ++i) {
      uint digit = (ranks[i] - threshold) >> (32u - kDigitBits - args.counted_bits);
      if (digit < kDigitValues) counts[digit * kThreads + Thread()] += 1u;
    }
  }
  SumCounts();
  Address tally = TallyOf(args.tallies, GroupX());
  if (Thread() < kDigitValues) Store(WordAt(tally, Thread()), run_totals[Thread()]);
  if (Thread() == GroupX())
    Store4(WordAt(tally, kDigitValues), uvec4(threshold, wanted, above, 0u));
}

// Of the tied positions, the earliest are passed over.
FUNCTION void ListChosen() {
  uint passed_over = all_tied - wanted;
  SumRuns(above);
  uint earlier_above = SumOfFirst(GroupX());
  SumRuns(tied);
  uint earlier_tied = SumOfFirst(GroupX());
  ROLLED for (uint first = ChunkStart(); first < ChunkEnd(); first += kRoundPositions) {
    LoadRanks(first);
    uint above_mask = 0u;
    uint tied_mask = 0u;
    uint nan_mask = 0u;
    UNROLL for (uint i = 0u; i < 4u * kRoundQuads; ++i) {
      above_mask |= ranks[i] > threshold ? 1u << i : 0u;
      tied_mask |= ranks[i] == threshold ? 1u << i : 0u;
      nan_mask |= ranks[i] == kNanRank ? 1u << i : 0u;
    }
    SumRuns(CountOnes(above_mask) << 16 | CountOnes(tied_mask));
    uint before = SumOfFirst(Thread());
    uint ties = earlier_tied + (before & 0xFFFFu);
    uint place = earlier_above + (before >> 16) + max(ties, passed_over) - passed_over;
    ROLLED for (uint left = above_mask | tied_mask; left != 0u; left &= left - 1u) {
      uint bit = left & ~(left - 1u);
      bool is_tied = (tied_mask & bit) != 0u;
      ties += is_tied ? 1u : 0u;
      // The bound keeps a GPU that is failing its self-test within the row.
      if ((!is_tied || ties > passed_over) && place < args.top_k) {
        Store(ValueAt(args.chosen, GroupY(), place),
              (nan_mask & bit) != 0u ? kNanMark : QuadStart(first, 0u) + CountOnes(bit - 1u));
        ++place;
      }
    }
    uint in_round = SumOfFirst(kThreads);
    earlier_above += in_round >> 16;
    earlier_tied += in_round & 0xFFFFu;
  }
}

FUNCTION void main() {
  threshold = 0u;
  wanted = args.top_k;
  above = 0u;
  if (args.counted_bits != 0u) SettleDigit();
  if (kLists) {
    ListChosen();
  } else {
    CountDigit();
  }
}
