// Decodes groups of coded experts, whose form is that of tensor/coding/coded_expert.h. A stream's
// groups are dealt out to its lanes, and prefix sums tell each lane where its bits start.
//
// Any bytes are safe: each load is clamped to the expert, no byte chooses the place of a store, and
// no count that they give is used without a bound.

ARGUMENTS(DecodeArguments);

CONSTANT uint kLanes = kThreads / kDecodedStreams;
CONSTANT uint kLaneGroups = kCodedStreamGroups / kLanes;  // Their scales fill a word.
CONSTANT uint kCodeWords = 4;
CONSTANT uint kMostTailBits = 7u * kCodedStreamGroups * kGroupColumns;
CONSTANT uint kEachByte = 0x01010101u;

// For each prefix code, the byte of values that a byte of two indexes stands for.
SHARED(uint, value_pairs, 2u * 256u);
SHARED(uint, short_heads, 2);
SHARED(uint, scales, kDecodedStreams* kCodedStreamGroups);

// The two prefix sums, each over all threads, and the totals of their runs.
CONSTANT uint kRunLanes = 8;
SHARED(uint, sums, 2u * kThreads);
SHARED(uint, run_totals, kThreads / kRunLanes);

Decoding decoding;  // The workgroup's own.
Address stream;
uint last_word;  // Of the expert. This and the positions of bits count from the stream's start.
uint end_bit;

uint planes[4u * kLaneGroups];  // The four bits of each group's indexes.

FUNCTION uint Lane() { return Thread() % kLanes; }
FUNCTION uint FirstOfStream() { return Thread() - Lane(); }

FUNCTION void LoadDecoding() {
  decoding = args.only;
  if (args.list == 0u) return;
  Address entry = WordAt(args.list, 8u * GroupY());
  uvec4 first = Load4(entry);
  uvec4 second = Load4(WordAt(entry, 4u));
  decoding.coded = Address(first[0]) | Address(first[1]) << 32;
  decoding.values = Address(first[2]) | Address(first[3]) << 32;
  decoding.scales = Address(second[0]) | Address(second[1]) << 32;
  decoding.words = second[2];
  decoding.first_group = second[3];
}

// The stream's first `fixed_words` then need no clamping.
FUNCTION void OpenStream(uint index, uint fixed_words) {
  Address entry = WordAt(decoding.coded, 2u * kCodeWords + index);
  uint start = min(Load(entry) / 4u, decoding.words - fixed_words);
  stream = WordAt(decoding.coded, start);
  last_word = decoding.words - 1u - start;
  end_bit = (Load(WordAt(entry, 1u)) - 4u * start) * 8u;
}

FUNCTION uint WordOfStream(uint index) { return Load(WordAt(stream, min(index, last_word))); }

// The 32 bits from there on.
FUNCTION uint BitsAt(uint bit) {
  uint64_t both = uint64_t(WordOfStream(bit / 32u + 1u)) << 32 | WordOfStream(bit / 32u);
  return uint(both >> bit % 32u);
}

FUNCTION void TabulateCodes() {
  Address code = WordAt(decoding.coded, Thread() / 64u * kCodeWords);
  uint firsts = Load(WordAt(code, Thread() % 4u));
  uint second = Load(WordAt(code, Thread() / 16u % 4u)) >> Thread() / 4u % 4u * 8u & 15u;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    value_pairs[4u * Thread() + i] = (firsts >> 8u * i & 15u) | second << 4;
  }
  if (Thread() % 64u == 3u) short_heads[Thread() / 64u] = firsts >> 24;
}

// Leaves in `sums`, from `first` on, each thread's count plus those of its stream's earlier lanes.
FUNCTION void SumOverLanes(uint first, uint count) {
  CONSTANT uint kStreamRuns = kLanes / kRunLanes;
  bool has_run = Thread() < kThreads / kRunLanes;
  uint run = first + Thread() * kRunLanes;
  uint run_sums[kRunLanes];
  sums[first + Thread()] = count;
  barrier();
  if (has_run) {
    uint sum = 0u;
    UNROLL for (uint i = 0u; i < kRunLanes; ++i) {
      sum += sums[run + i];
      run_sums[i] = sum;
    }
    run_totals[Thread()] = sum;
  }
  barrier();
  if (has_run) {
    uint before = 0u;
    UNROLL for (uint i = 0u; i < kStreamRuns - 1u; ++i) {
      uint total = run_totals[Thread() / kStreamRuns * kStreamRuns + i];
      before += i < Thread() % kStreamRuns ? total : 0u;
    }
    UNROLL for (uint i = 0u; i < kRunLanes; ++i) sums[run + i] = before + run_sums[i];
  }
  barrier();
}

// The heads of at least `least` are those whose sum with 8 - least carries.
FUNCTION uint FindLongHeads(uint group, uint least) {
  uint carry = 0u;
  UNROLL for (uint i = 0u; i < 3u; ++i) {
    uint addend = 0u - ((8u - least) >> i & 1u);
    carry = SelectBits(carry ^ addend, planes[4u * group + i], carry);
  }
  return carry;
}

// Puts the lowest of `bits` at the mask's ones. Each byte takes its share, and then all four make
// room at the mask's zeros together.
FUNCTION uint Deposit(uint bits, uint mask) {
  uint spread = bits & 255u;
  UNROLL for (uint i = 8u; i < 32u; i += 8u) {
    spread |= (bits >> CountOnes(mask << (32u - i)) & 255u) << i;
  }
  UNROLL for (uint i = 0u; i < 7u; ++i) {
    spread = SelectBits((~mask & kEachByte << i) * (255u >> i), spread << 1, spread);
  }
  return spread & mask;
}

FUNCTION uint FindTailed(uint group) {
  return planes[4u * group] & planes[4u * group + 1u] & planes[4u * group + 2u] &
         planes[4u * group + 3u];
}

// The position after so many tails. Each lane has counted the ends of tails in `lane_words` words,
// into the upper half of the second prefix sum.
FUNCTION uint SkipTails(uint first_bit, uint lane_words, uint tails) {
  uint lane = 0u;
  uint passed = 0u;
  UNROLL for (uint step = kLanes / 2u; step > 0u; step /= 2u) {
    uint sum = sums[kThreads + FirstOfStream() + lane + step - 1u];
    bool is_before = sum < tails << 16;
    passed = is_before ? sum : passed;
    lane += is_before ? step : 0u;
  }
  uint left = tails - (passed >> 16);
  uint bit = first_bit + lane * lane_words * 32u;
  uint bits = BitsAt(bit);
  ROLLED for (uint i = 1u; i < lane_words; ++i) {
    if (CountOnes(bits) < left) {
      left -= CountOnes(bits);
      bit += 32u;
      bits = BitsAt(bit);
    }
  }
  uint width = 0u;  // Becomes the most bits that hold too few ends.
  UNROLL for (uint step = 16u; step > 0u; step /= 2u) {
    width += CountOnes(bits << (32u - step - width)) < left ? step : 0u;
  }
  return bit + width + min(tails, 1u);
}

// Replaces the head of each tailed weight by its tail's zeros. Returns the position after them.
FUNCTION uint ReadTails(uint group, uint first_bit) {
  uint tailed = FindTailed(group);
  UNROLL for (uint i = 0u; i < 3u; ++i) planes[4u * group + i] ^= tailed;
  uint bit = first_bit;
  ROLLED while (tailed != 0u) {
    uint ends = max(BitsAt(bit), 1u);  // Each round takes a tail, whatever the bits are.
    uint taken = 0u;
    ROLLED while (min(tailed, ends) != 0u) {
      uint next = CountOnes(ends ^ (ends - 1u));
      uint zeros = next - taken - 1u;
      uint weight = tailed & (0u - tailed);
      UNROLL for (uint i = 0u; i < 3u; ++i) {
        if ((zeros >> i & 1u) != 0u) planes[4u * group + i] |= weight;
      }
      tailed ^= weight;
      ends &= ends - 1u;
      taken = next;
    }
    bit += taken;
  }
  return bit;
}

// In each nibble, bit j of plane i becomes bit i of word j.
FUNCTION uvec4 Transpose(uint group) {
  uvec4 pairs;
  UNROLL for (uint i = 0u; i < 4u; i += 2u) {
    uint even = planes[4u * group + i];
    uint odd = planes[4u * group + i + 1u];
    pairs[i] = SelectBits(0x55555555u, even, odd << 1);
    pairs[i + 1u] = SelectBits(0x55555555u, even >> 1, odd);
  }
  uvec4 words;
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    words[i] = SelectBits(0x33333333u, pairs[i], pairs[i + 2u] << 2);
    words[i + 2u] = SelectBits(0x33333333u, pairs[i] >> 2, pairs[i + 2u]);
  }
  return words;
}

FUNCTION uvec4 LookUp(uvec4 indexes, uint flag) {
  uvec4 values = uvec4(0u, 0u, 0u, 0u);
  UNROLL for (uint i = 0u; i < 16u; ++i) {
    values[i / 4u] += value_pairs[(indexes[i / 4u] >> i % 4u * 8u & 255u) | flag << 8]
                      << i % 4u * 8u;
  }
  return values;
}

FUNCTION void main() {
  LoadDecoding();
  if (decoding.coded == 0u) return;
  // Lanes beyond the expert's end repeat others, and store nothing.
  uint first_group =
      (decoding.first_group / kCodedStreamGroups + args.first_stream) * kCodedStreamGroups +
      ThreadOfGrid() * kLaneGroups;
  uint index = min(first_group, args.expert_groups - 1u) / kCodedStreamGroups;
  uint groups = min(kCodedStreamGroups, args.expert_groups - index * kCodedStreamGroups);
  uint own = min(Lane() * kLaneGroups, groups - kLaneGroups);
  uint scale_word = 3u * groups + groups / 32u;
  OpenStream(index, scale_word + 1u);
  UNROLL for (uint i = 0u; i < 3u * kLaneGroups; ++i) {
    planes[i % kLaneGroups * 4u + i / kLaneGroups] =
        Load(WordAt(WordAt(stream, i / kLaneGroups * groups + own), i % kLaneGroups));
  }
  uint flags = Load(WordAt(stream, 3u * groups + own / 32u)) >> own % 32u;
  uint header = Load(WordAt(stream, scale_word));
  TabulateCodes();
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    scales[Thread() * kLaneGroups + i] = header - (flags >> i & 1u);
  }
  barrier();

  uint exceptions = header >> 8 & 255u;
  ROLLED for (uint i = Lane() + 1u; i <= exceptions; i += kLanes) {
    uint exception = WordOfStream(scale_word + i / 2u) >> i % 2u * 16u;
    scales[FirstOfStream() * kLaneGroups + (exception & 255u)] = exception >> 8;
  }

  uint long_heads[kLaneGroups];
  uint count = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    long_heads[i] = FindLongHeads(i, short_heads[flags >> i & 1u]);
    count += CountOnes(long_heads[i]);
  }
  SumOverLanes(0u, count);
  uint first_fourth_bit = scale_word * 32u + (exceptions + 1u) * 16u;
  uint bit = first_fourth_bit + sums[Thread()] - count;
  uint tails = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    planes[4u * i + 3u] = Deposit(BitsAt(bit), long_heads[i]);
    bit += CountOnes(long_heads[i]);
    tails += CountOnes(FindTailed(i));
  }

  uint first_tail_bit = first_fourth_bit + sums[FirstOfStream() + groups / kLaneGroups - 1u];
  uint lane_words = DivideUp(min(end_bit - first_tail_bit, kMostTailBits), kLanes * 32u);
  uint ends = 0u;
  ROLLED for (uint i = 0u; i < lane_words; ++i) {
    ends += CountOnes(BitsAt(first_tail_bit + (Lane() * lane_words + i) * 32u));
  }
  SumOverLanes(kThreads, ends << 16 | tails);

  uint place = first_group - decoding.first_group;
  if (place >= args.groups) return;
  bit = SkipTails(first_tail_bit, lane_words, (sums[kThreads + Thread()] & 0xFFFFu) - tails);
  uint own_scales = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    bit = ReadTails(i, bit);
    Store4(WordAt(decoding.values + Address(place) * 16u, 4u * i),
           LookUp(Transpose(i), flags >> i & 1u));
    own_scales |= (scales[Thread() * kLaneGroups + i] & 255u) << 8u * i;
  }
  Store(decoding.scales + place, own_scales);
}
