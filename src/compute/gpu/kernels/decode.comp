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

// The byte of values that a byte of two indexes stands for. Each prefix code has half of the word.
SHARED(uint, value_pairs, 256);
// For each prefix code, the three bits of 8 - short_heads, each in all bits of a word.
SHARED(uvec4, head_addends, 2);
SHARED(uint, scales, kDecodedStreams* kCodedStreamGroups);

// Each stream's first words from its scale on, which hold its exceptions. Loading more than those
// also brings the bits of K3's streams into the cache, while the planes are still under way.
CONSTANT uint kHeldWords = 256;
SHARED(uint, held_words, kDecodedStreams* kHeldWords);

// The two prefix sums, each over all threads, and the totals of their runs.
CONSTANT uint kRunLanes = 8;
SHARED(uint, sums, 2u * kThreads);
SHARED(uint, run_totals, kThreads / kRunLanes);

Decoding decoding;   // The workgroup's own.
Address scale_word;  // The stream's. The positions of words and bits count from there.
uint last_word;      // The expert's.
uint end_bit;        // The stream's.

uint planes[4u * kLaneGroups];  // The four bits of each group's indexes.

FUNCTION uint Lane() { return Thread() % kLanes; }
FUNCTION uint OwnStream() { return Thread() / kLanes; }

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

// Even in a damaged expert, the stream's scale and the `words_before` it lie within bounds.
FUNCTION void OpenStream(uint index, uint words_before) {
  Address entry = WordAt(decoding.coded, 2u * kCodeWords + index);
  uint at = min(Load(entry) / 4u + words_before, decoding.words - 1u);
  scale_word = WordAt(decoding.coded, at);
  last_word = decoding.words - 1u - at;
  end_bit = (Load(WordAt(entry, 1u)) - 4u * at) * 8u;
}

FUNCTION uint LoadWord(uint index) { return Load(WordAt(scale_word, min(index, last_word))); }

// The 32 bits from there on.
FUNCTION uint BitsAt(uint bit) {
  uint64_t both = uint64_t(LoadWord(bit / 32u + 1u)) << 32 | LoadWord(bit / 32u);
  return uint(both >> bit % 32u);
}

// A thread makes two entries, whose indexes are 2 * Thread() and the next.
FUNCTION void TabulateCodes() {
  uvec2 entries = uvec2(0u, 0u);
  UNROLL for (uint flag = 0u; flag < 2u; ++flag) {
    Address code = WordAt(decoding.coded, flag * kCodeWords);
    uint lows = Load(WordAt(code, Thread() / 2u % 4u)) >> Thread() % 2u * 16u;
    uint high = Load(WordAt(code, Thread() / 32u)) >> Thread() / 8u % 4u * 8u & 15u;
    UNROLL for (uint i = 0u; i < 2u; ++i) {
      entries[i] |= ((lows >> 8u * i & 15u) | high << 4) << 16u * flag;
    }
    uint addend = 8u - (lows >> 8);  // Thread 7 has loaded short_heads.
    if (Thread() == 7u) {
      head_addends[flag] =
          uvec4(0u - (addend & 1u), 0u - (addend >> 1 & 1u), 0u - (addend >> 2 & 1u), 0u);
    }
  }
  UNROLL for (uint i = 0u; i < 2u; ++i) value_pairs[2u * Thread() + i] = entries[i];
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

// The heads that have a fourth bit are those whose sum with the addend carries.
FUNCTION uint FindLongHeads(uint group, uvec4 addend) {
  uint carry = 0u;
  UNROLL for (uint i = 0u; i < 3u; ++i) {
    carry = SelectBits(carry ^ addend[i], planes[4u * group + i], carry);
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

// The position after so many tails, by the second prefix sum.
FUNCTION uint SkipTails(uint first_bit, uint lane_words, uint tails) {
  uint lane = 0u;
  uint passed = 0u;
  UNROLL for (uint step = kLanes / 2u; step > 0u; step /= 2u) {
    uint sum = sums[kThreads + OwnStream() * kLanes + lane + step - 1u];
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
  uint bit = first_bit;
  // Total i is plane i of the zeros, plus twice total i + 1. So one product adds a tail to it.
  uvec4 totals = uvec4(0u, 0u, 0u, 0u);
  UNROLL for (uint i = 0u; i < 3u; ++i) planes[4u * group + i] ^= tailed;
  ROLLED while (tailed != 0u) {
    uint bits = BitsAt(bit);
    UNROLL for (uint turn = 0u; turn < 3u; ++turn) {
      uint zeros = CountOnes(~bits & (bits - 1u) & 127u);
      uint weight = tailed & (0u - tailed);
      UNROLL for (uint i = 0u; i < 3u; ++i) totals[i] += weight * (zeros >> i);
      bit += tailed != 0u ? zeros + 1u : 0u;
      bits >>= zeros + 1u;
      tailed -= weight;
    }
  }
  UNROLL for (uint i = 0u; i < 3u; ++i) planes[4u * group + i] |= totals[i] - 2u * totals[i + 1u];
  return bit;
}

// In each nibble, bit j of plane i becomes bit i of word j.
FUNCTION uvec4 Transpose(uint group) {
  // Knowing the masks, compilers would take two instructions to select.
  uint zero = args.groups % kLaneGroups;
  uvec4 pairs;
  UNROLL for (uint i = 0u; i < 4u; i += 2u) {
    uint even = planes[4u * group + i];
    uint odd = planes[4u * group + i + 1u];
    pairs[i] = SelectBits(0x55555555u + zero, even, odd << 1);
    pairs[i + 1u] = SelectBits(0x55555555u + zero, even >> 1, odd);
  }
  uvec4 words;
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    words[i] = SelectBits(0x33333333u + zero, pairs[i], pairs[i + 2u] << 2);
    words[i + 2u] = SelectBits(0x33333333u + zero, pairs[i] >> 2, pairs[i + 2u]);
  }
  return words;
}

FUNCTION uvec4 LookUp(uvec4 indexes, uint flag) {
  uvec4 values;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uvec2 halves;
    UNROLL for (uint j = 0u; j < 2u; ++j) {
      uint four = indexes[i] >> 16u * j;
      halves[j] = (value_pairs[four & 255u] + (value_pairs[four >> 8 & 255u] << 8)) >> 16u * flag;
    }
    values[i] = (halves[0] & 0xFFFFu) | halves[1] << 16;
  }
  return values;
}

// Loads the lane's heads, and fills the shared memory. Returns the lane's flags.
FUNCTION uint Fetch(uint index, uint groups) {
  uint own = min(Lane() * kLaneGroups, groups - kLaneGroups);
  uint words_before = 3u * groups + groups / 32u;
  OpenStream(index, words_before);
  Address start = scale_word - words_before * 4u;
  UNROLL for (uint i = 0u; i < 3u * kLaneGroups; ++i) {
    planes[i % kLaneGroups * 4u + i / kLaneGroups] =
        Load(WordAt(WordAt(start, i / kLaneGroups * groups + own), i % kLaneGroups));
  }
  uint flags = Load(WordAt(start, 3u * groups + own / 32u)) >> own % 32u;
  uint scale = Load(scale_word);
  uvec4 words;
  UNROLL for (uint i = 0u; i < kHeldWords / kLanes; ++i) words[i] = LoadWord(i * kLanes + Lane());
  TabulateCodes();
  UNROLL for (uint i = 0u; i < kHeldWords / kLanes; ++i) {
    held_words[OwnStream() * kHeldWords + i * kLanes + Lane()] = words[i];
  }
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    scales[Thread() * kLaneGroups + i] = scale - (flags >> i & 1u);
  }
  barrier();
  return flags;
}

// Returns the position after the exceptions.
FUNCTION uint ApplyExceptions() {
  uint count = held_words[OwnStream() * kHeldWords] >> 8 & 255u;
  ROLLED for (uint i = Lane() + 1u; i <= count; i += kLanes) {
    uint exception = held_words[OwnStream() * kHeldWords + i / 2u] >> i % 2u * 16u;
    scales[OwnStream() * kCodedStreamGroups + (exception & 255u)] = exception >> 8;
  }
  return (count + 1u) * 16u;
}

// Fills in the fourth plane. Returns the position after all of the stream's fourth bits.
FUNCTION uint ReadFourthBits(uint first_bit, uint groups, uint flags) {
  uint long_heads[kLaneGroups];
  uint count = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    long_heads[i] = FindLongHeads(i, head_addends[flags >> i & 1u]);
    count += CountOnes(long_heads[i]);
  }
  SumOverLanes(0u, count);
  uint bit = first_bit + sums[Thread()] - count;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    planes[4u * i + 3u] = Deposit(BitsAt(bit), long_heads[i]);
    bit += CountOnes(long_heads[i]);
  }
  return first_bit + sums[OwnStream() * kLanes + groups / kLaneGroups - 1u];
}

// The position of the lane's first tail. One prefix sum counts the lanes' tailed weights, and in
// its upper half the ends of tails in equal shares of the bits.
FUNCTION uint FindOwnTails(uint first_bit) {
  uint tails = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) tails += CountOnes(FindTailed(i));
  uint lane_words = DivideUp(min(end_bit - first_bit, kMostTailBits), kLanes * 32u);
  uint ends = 0u;
  ROLLED for (uint i = 0u; i < lane_words; ++i) {
    ends += CountOnes(BitsAt(first_bit + (Lane() * lane_words + i) * 32u));
  }
  SumOverLanes(kThreads, ends << 16 | tails);
  return SkipTails(first_bit, lane_words, (sums[kThreads + Thread()] & 0xFFFFu) - tails);
}

FUNCTION void main() {
  LoadDecoding();
  if (decoding.coded == 0u) return;
  // Lanes beyond the expert's end repeat others, and store nothing.
  uint first_stream = decoding.first_group / kCodedStreamGroups + args.first_stream;
  uint first_group = first_stream * kCodedStreamGroups + ThreadOfGrid() * kLaneGroups;
  uint index = min(first_group, args.expert_groups - 1u) / kCodedStreamGroups;
  uint groups = min(kCodedStreamGroups, args.expert_groups - index * kCodedStreamGroups);
  uint flags = Fetch(index, groups);
  uint bit = FindOwnTails(ReadFourthBits(ApplyExceptions(), groups, flags));

  uint place = first_group - decoding.first_group;
  if (place >= args.groups) return;
  uint own_scales = 0u;
  UNROLL for (uint i = 0u; i < kLaneGroups; ++i) {
    bit = ReadTails(i, bit);
    Store4(WordAt(decoding.values + Address(place) * 16u, 4u * i),
           LookUp(Transpose(i), flags >> i & 1u));
    own_scales |= (scales[Thread() * kLaneGroups + i] & 255u) << 8u * i;
  }
  Store(decoding.scales + place, own_scales);
}
