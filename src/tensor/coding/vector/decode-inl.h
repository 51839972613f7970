// Decodes a stream in bit planes. docs/internals/kernels.md has the stages.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#endif

#include "tensor/coding/vector/deposit-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

// A stream with 255 exceptions, in which every weight has the longest tail.
constexpr size_t kLongestStreamBytes =
    ExceptionsOffset(kStreamGroups) + 2 * size_t{255} + (1 + kTailedHead) * kPlaneWords * 8;
// The decoder reads no further from a stream's start, whatever it finds.
constexpr size_t kStreamReachBytes = kLongestStreamBytes + kBitSlackBytes;
constexpr size_t kFetchAheadBytes = 8 * kKiB;

inline NibbleMap::Table TabulateValues(const PrefixCode& code) {
  NibbleMap::Table table{};
  std::ranges::copy(code.values, table.begin());
  return table;
}

// Fetches kVectorBytes for each unit of kShare. The address may lie beyond the expert.
template <size_t kShare>
HWY_INLINE void FetchAhead(uintptr_t& address) {
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kShare * kVectorBytes; i += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + i));
  }
  address += kShare * kVectorBytes;
}

// Returns the offset of the fourth bits.
HWY_INLINE size_t DecodeScales(const std::byte* stream, size_t groups, std::byte* scales) {
  constexpr hn::CappedTag<uint8_t, kCodedGroupStep> kScales;
  const auto* bytes = reinterpret_cast<const uint8_t*>(stream);
  const auto usual = hn::Set(kScales, bytes[StreamScaleOffset(groups)]);
  for (size_t group = 0; group < groups; group += hn::MaxLanes(kScales)) {
    const auto flagged = hn::LoadMaskBits(kScales, bytes + FlagsOffset(groups) + group / 8);
    hn::StoreU(usual + hn::VecFromMask(kScales, flagged), kScales,
               reinterpret_cast<uint8_t*>(scales + group));
  }
  size_t at = ExceptionsOffset(groups);
  for (const size_t end = at + size_t{2} * bytes[at - 1]; at < end; at += 2) {
    if (bytes[at] < groups) scales[bytes[at]] = stream[at + 1];
  }
  return at;
}

template <bool kPdep>
class Decoder {
 public:
  explicit Decoder(const PrefixCodes& codes)
      : values_(TabulateValues(codes[0]), TabulateValues(codes[1])), long_heads_(codes) {}

  // kStreamReachBytes of `stream` can be read. It ends after `bytes`, unless it is malformed.
  HWY_NOINLINE void Decode(const std::byte* stream, size_t bytes, size_t groups, std::byte* values,
                           std::byte* scales) {
    const size_t fourth_bits = 8 * DecodeScales(stream, groups, scales);
    const size_t tails = TakeFourthBits(stream, groups, fourth_bits);
    ListTails(stream, tails, std::min(bytes, kLongestStreamBytes));
    WriteValues(stream, groups, values);
  }

 private:
  // A vector that is loaded from scalar stores waits until they are in the cache, so the stages
  // that share a loop are this many words apart. In one loop they keep different ports busy.
  static constexpr size_t kLagWords = 16;
  static_assert(kLagWords * 2 <= kCodedGroupStep);

  static HWY_INLINE Bits Heads(const std::byte* stream, size_t groups, size_t plane, size_t word) {
    return Get(stream + plane * groups * sizeof(uint32_t) + word * sizeof(uint64_t));
  }

  static HWY_INLINE uint32_t Flags(const std::byte* stream, size_t groups, size_t word) {
    return FlagsFrom<kBlockGroups>(stream + FlagsOffset(groups), 2 * word);
  }

  // Sets fourth_ and masks_, which ends as the weights that have tails. Returns where those start.
  HWY_INLINE size_t TakeFourthBits(const std::byte* stream, size_t groups, size_t at) {
    const size_t words = groups / 2;
    const LongHeads long_heads = long_heads_;
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes;
    for (size_t word = 0; word < words; word += kVectorWords) {
      Put(long_heads.Among(Heads(stream, groups, 0, word), Heads(stream, groups, 1, word),
                           Heads(stream, groups, 2, word), Flags(stream, groups, word)),
          masks_.words + word);
    }
    for (size_t word = 0; word < words; word += kVectorWords) {
      FetchAhead<1>(ahead);
      TakeBits<kPdep, 1>(stream, at, masks_, word, &fourth_);
    }
    for (size_t word = 0; word < words; word += kVectorWords) {
      const Bits fourth =
          Spreader<kPdep>(Get(masks_.words + word)).Spread(Get(fourth_.words + word));
      if constexpr (!kPdep) Put(fourth, fourth_.words + word);
      Put(fourth & Heads(stream, groups, 0, word) & Heads(stream, groups, 1, word) &
              Heads(stream, groups, 2, word),
          masks_.words + word);
    }
    return at;
  }

  // Sets tails_ from the bits between `at` and byte `end`. Each word that is read has seven new
  // bytes, and below them the byte before, in which a tail may have begun.
  HWY_INLINE void ListTails(const std::byte* stream, size_t at, size_t end) {
    constexpr size_t kMostWords = 32;
    static_assert(kRunBytes >= (kPlaneWords + kMostWords + 2) * sizeof(uint64_t));
    uint64_t earlier = (uint64_t{0x100} << at % 8) - 1;  // Bits before the first tail.
    for (size_t byte = at / 8, listed = 0; byte < end && listed < kPlaneWords * 64;) {
      size_t words = 0;
      for (; byte < end && words < kMostWords; byte += 7, ++words) {
        const uint64_t ones = WordAt(stream + byte - 1) | earlier;
        ends_.words[words] = ones & ~(earlier | 0xFF);
        earlier = 0;
        // The places that come after at least so many zeros.
        const uint64_t after_1 = ~ones << 1;
        const uint64_t after_2 = after_1 & after_1 << 1;
        const uint64_t after_4 = after_2 & after_2 << 2;
        const uint64_t just_1 = after_1 ^ after_2;
        const uint64_t just_3 = after_2 & just_1 << 2;
        const uint64_t just_5 = after_4 & just_1 << 4;
        const uint64_t after_6 = after_4 & after_2 << 4;
        flips_[0].words[words] = ~(just_1 | just_3 | just_5);
        flips_[1].words[words] = ~(after_2 ^ after_4 ^ after_6);
        flips_[2].words[words] = ~after_4;
      }
      listed = AppendBits<kPdep, kHeadBits>(flips_, ends_, words, tails_, listed);
    }
  }

  HWY_INLINE void WriteValues(const std::byte* stream, size_t groups, std::byte* values) {
    const size_t words = groups / 2;
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes + kPlaneWords * 8;
    size_t at = 0;
    for (size_t word = 0; word < kLagWords; word += kVectorWords)
      TakeBits<kPdep, kHeadBits>(tails_, at, masks_, word, flips_);
    for (size_t word = 0; word < words; word += kVectorWords) {
      FetchAhead<3>(ahead);
      if (word + kLagWords < words)
        TakeBits<kPdep, kHeadBits>(tails_, at, masks_, word + kLagWords, flips_);
      const Spreader<kPdep> tailed(Get(masks_.words + word));
      const Quad indexes = {
          Heads(stream, groups, 0, word) ^ tailed.Spread(Get(flips_[0].words + word)),
          Heads(stream, groups, 1, word) ^ tailed.Spread(Get(flips_[1].words + word)),
          Heads(stream, groups, 2, word) ^ tailed.Spread(Get(flips_[2].words + word)),
          Get(fourth_.words + word)};
      PutQuad(values_.Apply(ToValues(indexes), Flags(stream, groups, word)),
              values + 2 * word * kGroupValueBytes);
    }
  }

  NibbleMap values_;
  LongHeads long_heads_;
  Plane masks_{};
  Plane fourth_{};
  Plane ends_{};
  // The bits that turn a head of 7 into its tail's number of zeros: in dense runs, and in place.
  std::byte tails_[kHeadBits * kRunBytes]{};
  Plane flips_[kHeadBits]{};
};

template <bool kPdep>
void Decode(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
            std::byte* scales) {
  PrefixCodes codes;
  std::memcpy(&codes, expert.data, sizeof codes);
  Decoder<kPdep> decoder(codes);
  std::byte padded[kStreamReachBytes];
  for (size_t i = 0; i < count; ++i) {
    const size_t start = std::min(OffsetOfStream(expert, first + i), expert.bytes);
    const std::byte* stream = expert.data + start;
    if (const size_t left = expert.bytes - start; left < sizeof padded) {
      std::memcpy(padded, stream, left);
      std::memset(padded + left, 0, sizeof padded - left);
      stream = padded;
    }
    decoder.Decode(stream, OffsetOfStream(expert, first + i + 1) - start,
                   GroupsOfStream(expert.groups, first + i),
                   values + i * kStreamGroups * kGroupValueBytes, scales + i * kStreamGroups);
  }
}

template <bool kPdep>
size_t SignZeros(const std::byte* signs, size_t at, size_t groups, std::byte* values) {
  const size_t words = groups / 2;
  Plane zeros, taken;
  for (size_t word = 0; word < words; word += kVectorWords) {
    const Quad planes = ToPlanes(GetQuad(values + 2 * word * kGroupValueBytes));
    Put(ToColumnOrder(hn::Not(planes.a | planes.b | planes.c | planes.d)), zeros.words + word);
    TakeBits<kPdep, 1>(signs, at, zeros, word, &taken);
  }
  for (size_t word = 0; word < words; word += kVectorWords) {
    const Bits negative = Spreader<kPdep>(Get(zeros.words + word)).Spread(Get(taken.words + word));
    const Bits none = hn::Zero(kU32);
    const Quad added = ToValues({none, none, none, FromColumnOrder(negative)});
    std::byte* block = values + 2 * word * kGroupValueBytes;
    const Quad old = GetQuad(block);
    PutQuad({old.a | added.a, old.b | added.b, old.c | added.c, old.d | added.d}, block);
  }
  return at;
}

}  // namespace deltafin::coding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
