// Decodes a stream in bit planes. docs/internals/kernels.md has the stages.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_DECODE_INL_H_
#endif

#include "tensor/coding/vector/streams-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

template <bool kPdep>
class PlaneDecoder {
 public:
  explicit PlaneDecoder(const PrefixCodes& codes)
      : values_(TabulateValues(codes[0]), TabulateValues(codes[1])), long_heads_(codes) {}

  HWY_NOINLINE void Decode(const std::byte* stream, size_t end, std::byte* values,
                           std::byte* scales) {
    const size_t fourth_bits = 8 * DecodeScales(stream, scales);
    ListTails(stream, TakeFourthBits(stream, fourth_bits), end);
    WriteValues(stream, values);
  }

 private:
  // Sets fourth_ and masks_, which ends as the weights that have tails. Returns where those start.
  HWY_INLINE size_t TakeFourthBits(const std::byte* stream, size_t at) {
    const LongHeads long_heads = long_heads_;
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes;
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords)
      Put(FindLongHeads(long_heads, stream, word), masks_.words + word);
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords) {
      FetchAhead<1>(ahead);
      TakeBits<kPdep, 1>(stream, at, masks_, word, &fourth_);
    }
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords) {
      const Bits fourth =
          Spreader<kPdep>(Get(masks_.words + word)).Spread(Get(fourth_.words + word));
      if constexpr (!kPdep) Put(fourth, fourth_.words + word);
      Put(FindTails(fourth, stream, word), masks_.words + word);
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
      listed = AppendBits<kPdep, kHeadBits, 56>(flips_, ends_, words, tails_, listed);
    }
  }

  HWY_INLINE void WriteValues(const std::byte* stream, std::byte* values) {
    // In one loop, the scalar and the vector stage keep different ports busy. The first is this far
    // ahead, since a vector that is loaded from scalar stores waits until they reach the cache.
    constexpr size_t kLeadWords = 16;
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes + sizeof(Plane);
    size_t at = 0;
    for (size_t word = 0; word < kLeadWords; word += kVectorWords)
      TakeFewBits<kPdep, kHeadBits>(tails_, at, masks_, word, flips_);
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords) {
      FetchAhead<3>(ahead);
      if (word + kLeadWords < kPlaneWords)
        TakeFewBits<kPdep, kHeadBits>(tails_, at, masks_, word + kLeadWords, flips_);
      const Spreader<kPdep> tailed(Get(masks_.words + word));
      const Quad indexes = {
          Get(HeadsAt(stream, 0, word)) ^ tailed.Spread(Get(flips_[0].words + word)),
          Get(HeadsAt(stream, 1, word)) ^ tailed.Spread(Get(flips_[1].words + word)),
          Get(HeadsAt(stream, 2, word)) ^ tailed.Spread(Get(flips_[2].words + word)),
          Get(fourth_.words + word)};
      PutQuad(values_.Apply(ToValues(indexes), FlagsAt(stream, word)),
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
