// Encodes a stream in bit planes, by the decoder's stages in reverse.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_ENCODE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_ENCODE_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_ENCODE_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_ENCODE_INL_H_
#endif

#include "tensor/coding/vector/deposit-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

HWY_INLINE Quad GetBlock(const PlainStream& stream, size_t word) {
  return GetQuad(stream.values + 2 * word * kGroupValueBytes);
}

HWY_INLINE uint32_t BlockFlags(const PlainStream& stream, size_t word) {
  return FlagsFrom<kBlockGroups>(stream.flags.data(), 2 * word);
}

HWY_INLINE uint64_t SumOf(hn::Vec<hn::ScalableTag<uint64_t>> sums) {
  return hn::GetLane(hn::SumOfLanes(kU64, sums));
}

inline void CountValues(const PlainStream& stream, ValueCounts& counts) {
  const size_t words = stream.groups / 2;
  // The weights whose low two bits are i, and those whose high two are.
  Plane lows[4], highs[4], flagged;
  for (size_t word = 0; word < words; word += kVectorWords) {
    const Quad q = ToPlanes(GetBlock(stream, word));
    DELTAFIN_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      const Bits first = Repeat(i % 2 - 1);
      const Bits second = Repeat(i / 2 - 1);
      Put((q.a ^ first) & (q.b ^ second), lows[i].words + word);
      Put((q.c ^ first) & (q.d ^ second), highs[i].words + word);
    }
    Put(hn::VecFromMask(kU32, FlaggedLanes(BlockFlags(stream, word))), flagged.words + word);
  }
  for (size_t value = 0; value < 16; ++value) {
    auto all = hn::Zero(kU64);
    auto with_flag = hn::Zero(kU64);
    for (size_t word = 0; word < words; word += kVectorWords) {
      const Bits equal = Get(lows[value % 4].words + word) & Get(highs[value / 4].words + word);
      const auto ones = hn::PopulationCount(hn::BitCast(kU8, equal));
      all = all + hn::SumsOf8(ones);
      with_flag = with_flag + hn::SumsOf8(ones & hn::BitCast(kU8, Get(flagged.words + word)));
    }
    counts[0][value] += SumOf(all - with_flag);
    counts[1][value] += SumOf(with_flag);
  }
}

template <bool kPdep>
size_t WriteSigns(const PlainStream& stream, std::byte* signs, size_t at) {
  const size_t words = stream.groups / 2;
  Plane zeros, negative;
  for (size_t word = 0; word < words; word += kVectorWords) {
    const Quad planes = ToPlanes(GetBlock(stream, word));
    Put(ToColumnOrder(hn::Not(planes.a | planes.b | planes.c)), zeros.words + word);
    Put(ToColumnOrder(planes.d), negative.words + word);
  }
  return AppendBits<kPdep, 1>(&negative, zeros, words, signs, at);
}

inline NibbleMap::Table TabulateIndexes(const PrefixCode& code) {
  NibbleMap::Table table{};
  for (size_t index = 0; index < code.values.size(); ++index) table[code.values[index]] = index;
  table[8] = table[0];
  return table;
}

// Bit i of a byte becomes the low bit of byte i.
HWY_INLINE uint64_t BitsToBytes(std::byte bits) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint64_t kept = std::to_integer<uint64_t>(bits) * kOnes & 0x8040201008040201;
  return (kept + 0x7F * kOnes) >> 7 & kOnes;
}

// Appends `count` tails, whose numbers of zeros are in three runs, eight at a time.
HWY_INLINE size_t AppendTails(const std::byte* runs, size_t count, std::byte* bits, size_t at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  RunWriter<1, 56> writer(bits, at);
  for (size_t first = 0; first < count; first += 8) {
    uint64_t lengths = kOnes;
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kHeadBits; ++i)
      lengths += BitsToBytes(runs[i * kRunBytes + first / 8]) << i;
    // A missing tail has no length, and so ends on the same bit as the one before.
    if (count - first < 8) lengths &= (uint64_t{1} << 8 * (count - first)) - 1;
    const uint64_t ends = lengths * kOnes;
    uint64_t ones = 0;
    DELTAFIN_UNROLL
    for (size_t i = 0; i < 8; ++i) ones |= uint64_t{1} << (ends >> 8 * i) % 64;
    writer.Add({ones >> 1}, ends >> 56);
  }
  return writer.Finish();
}

template <bool kPdep>
size_t Encode(const PrefixCodes& codes, const PlainStream& stream, std::byte* heads,
              std::byte* bits) {
  const size_t words = stream.groups / 2;
  const NibbleMap indexes(TabulateIndexes(codes[0]), TabulateIndexes(codes[1]));
  const LongHeads long_heads(codes);
  Plane longs, fourth, tailed, zeros[kHeadBits];
  std::byte runs[kHeadBits * kRunBytes];
  for (size_t word = 0; word < words; word += kVectorWords) {
    const uint32_t flags = BlockFlags(stream, word);
    const Quad q = ToPlanes(indexes.Apply(GetBlock(stream, word), flags));
    const Bits is_long = long_heads.Among(q.a, q.b, q.c, flags);
    const Bits has_tail = hn::AndNot(is_long, q.d);
    Put(is_long | has_tail, longs.words + word);
    Put(q.d, fourth.words + word);
    Put(has_tail, tailed.words + word);
    const Bits planes[] = {q.a, q.b, q.c};
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kHeadBits; ++i) {
      Put(planes[i] | has_tail, heads + (i * words + word) * sizeof(uint64_t));
      Put(planes[i], zeros[i].words + word);
    }
  }
  const size_t at = AppendBits<kPdep, 1>(&fourth, longs, words, bits, 0);
  const size_t tails = AppendBits<kPdep, kHeadBits>(zeros, tailed, words, runs, 0);
  return AppendTails(runs, tails, bits, at);
}

}  // namespace deltafin::coding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
