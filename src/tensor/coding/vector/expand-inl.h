// A decoder for AVX-512 with VBMI2 and GFNI, as in Ice Lake and Zen 4 and later. It gives each
// weight a byte, so that one instruction puts the tails of 64 weights in place.
//
// Only the pass for AVX-512 includes this file. Highway has no names for most of its instructions.

#pragma once

#include <bit>

#include "tensor/coding/vector/streams-inl.h"

namespace deltafin::coding::HWY_NAMESPACE {

inline bool CanExpandBytes() {
  return __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
         __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("gfni");
}

template <typename Lane, typename LaneAt>
constexpr auto TabulateLanes(LaneAt lane_at) {
  std::array<Lane, 64 / sizeof(Lane)> lanes{};
  for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = static_cast<Lane>(lane_at(i));
  return lanes;
}

constexpr auto kPlaces = TabulateLanes<uint8_t>([](size_t i) { return i; });
// From 32 bytes of each plane, a matrix for each byte of two words: its rows, from the last, are
// that byte of the first word's planes, and then of the second's.
constexpr auto kMatrixRows = TabulateLanes<uint8_t>([](size_t i) {
  const size_t row = 7 - i % 8;
  return row % 4 * 32 + row / 4 * 8 + i / 8;
});
constexpr auto kEvenLanes = TabulateLanes<uint32_t>([](size_t i) { return 2 * i; });
constexpr auto kColumnOrder =
    TabulateLanes<uint8_t>([](size_t i) { return i % 4 * 4 + i / 4 % 4; });

HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR ",avx512vbmi,avx512vbmi2,avx512vpopcntdq,gfni")

class ExpandingDecoder {
 public:
  explicit ExpandingDecoder(const PrefixCodes& codes)
      : values_(TabulateValues(codes[0]), TabulateValues(codes[1])), long_heads_(codes) {}

  HWY_NOINLINE void Decode(const std::byte* stream, size_t end, std::byte* values,
                           std::byte* scales) {
    const size_t fourth_bits = 8 * DecodeScales(stream, scales);
    ListTails(stream, CutFourthBits(stream, fourth_bits), end);
    DepositFourthBits(stream);
    WriteValues(stream, values);
  }

 private:
  // Sets masks_ to the long heads, and starts each word of fourth_ with their bits. Returns the bit
  // at which the tails start.
  HWY_INLINE size_t CutFourthBits(const std::byte* stream, size_t at) {
    const LongHeads long_heads = long_heads_;
    const __m512i zero = _mm512_setzero_si512();
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes;
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords) {
      FetchAhead<1>(ahead);
      const Bits masks = FindLongHeads(long_heads, stream, word);
      Put(masks, masks_.words + word);
      const __m512i counts = _mm512_popcnt_epi64(masks.raw);
      __m512i ends = counts + _mm512_maskz_alignr_epi64(0xFF, counts, zero, 7);
      ends += _mm512_maskz_alignr_epi64(0xFF, ends, zero, 6);
      ends += _mm512_maskz_alignr_epi64(0xFF, ends, zero, 4);
      const __m512i starts = ends - counts + _mm512_set1_epi64(static_cast<int64_t>(at % 8));
      const __m512i lanes = starts >> 6;
      const std::byte* from = stream + at / 8;
      const __m512i low = _mm512_maskz_permutexvar_epi64(0xFF, lanes, Get(from).raw);
      const __m512i high = _mm512_maskz_permutexvar_epi64(0xFF, lanes, Get(from + 8).raw);
      Put(Bits{_mm512_shrdv_epi64(low, high, starts)}, fourth_.words + word);
      at += ends[kVectorWords - 1];
    }
    return at;
  }

  // Finishes fourth_, and sets masks_ to the weights that have tails.
  HWY_INLINE void DepositFourthBits(const std::byte* stream) {
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes + sizeof(Plane);
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords) {
      FetchAhead<1>(ahead);
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kVectorWords; ++i)
        fourth_.words[word + i] = _pdep_u64(fourth_.words[word + i], masks_.words[word + i]);
    }
    for (size_t word = 0; word < kPlaneWords; word += kVectorWords)
      Put(FindTails(Get(fourth_.words + word), stream, word), masks_.words + word);
  }

  // A tail's index is 8 more than the distance from its first bit to its last.
  HWY_INLINE void ListTails(const std::byte* stream, size_t at, size_t end) {
    const __m512i places = Get(kPlaces.data()).raw;
    const __m512i places_and_8 = _mm512_add_epi8(places, _mm512_set1_epi8(8));
    auto start = static_cast<int>(at % 8);  // Of the next tail, which may be before the word.
    uint64_t wanted = ~uint64_t{0} << start;
    for (size_t byte = at / 8, listed = 0; byte < end && listed < kWeights; byte += 8) {
      const uint64_t ends = WordAt(stream + byte) & wanted;
      const __m512i starts = _mm512_mask_set1_epi8(
          _mm512_maskz_compress_epi8(ends << 1 | 1, places), 1, static_cast<char>(start));
      Put(Bits{_mm512_sub_epi8(_mm512_maskz_compress_epi8(ends, places_and_8), starts)},
          tails_ + listed);
      listed += hwy::PopCount(ends);
      start = -std::countl_zero(ends | 1);
      wanted = ~uint64_t{0};
    }
  }

  static HWY_INLINE __m512i Halves(const void* low, const void* high) {
    return _mm512_maskz_inserti64x4(
        0xFF, _mm512_castsi256_si512(_mm256_loadu_si256(static_cast<const __m256i*>(low))),
        _mm256_loadu_si256(static_cast<const __m256i*>(high)), 1);
  }

  // Replaces the indexes of a word's weights that have tails.
  HWY_INLINE __m512i WithTails(Bits indexes, size_t word, const std::byte*& tails) const {
    const __m512i all = _mm512_mask_expand_epi8(indexes.raw, masks_.words[word], Get(tails).raw);
    tails += hwy::PopCount(masks_.words[word]);
    return all;
  }

  HWY_INLINE void WriteValues(const std::byte* stream, std::byte* values) const {
    const __m512i rows[] = {Get(kMatrixRows.data()).raw,
                            (Get(kMatrixRows.data()) + Repeat(0x10101010)).raw};
    const __m512i identity = _mm512_set1_epi64(static_cast<int64_t>(0x8040201008040201));
    const Bits even_lanes = Get(kEvenLanes.data());
    const Bits odd_lanes = even_lanes + Repeat(1);
    const Bits column_order = Get(kColumnOrder.data());
    uintptr_t ahead = reinterpret_cast<uintptr_t>(stream) + kFetchAheadBytes + 2 * sizeof(Plane);
    const std::byte* tails = tails_;
    for (size_t first = 0; first < kPlaneWords; first += 4) {
      FetchAhead<1>(ahead);
      const __m512i low_planes = Halves(HeadsAt(stream, 0, first), HeadsAt(stream, 1, first));
      const __m512i high_planes = Halves(HeadsAt(stream, 2, first), fourth_.words + first);
      const auto flags = std::to_integer<uint32_t>(stream[FlagsOffset(kStreamGroups) + first / 4]);
      DELTAFIN_UNROLL
      for (size_t pair = 0; pair < 2; ++pair) {
        const size_t word = first + 2 * pair;
        // Transposed, the matrices have the first word's indexes in their low nibbles.
        const Bits both = {_mm512_gf2p8affine_epi64_epi8(
            identity, _mm512_permutex2var_epi8(low_planes, rows[pair], high_planes), 0)};
        const __m512i a = WithTails(LowNibbles(both), word, tails);
        const __m512i b = WithTails(HighNibbles(both), word + 1, tails);
        // By HeadBitOf, even columns are in even lanes.
        const Bits joined =
            values_.Join(Bits{_mm512_permutex2var_epi32(a, even_lanes.raw, b)},
                         Bits{_mm512_permutex2var_epi32(a, odd_lanes.raw, b)}, flags >> 4 * pair);
        Put(LookUp(joined, column_order), values + 2 * word * kGroupValueBytes);
      }
    }
  }

  static constexpr size_t kWeights = kStreamGroups * kMxfp4Group;

  NibbleMap values_;
  LongHeads long_heads_;
  Plane masks_;
  Plane fourth_;
  std::byte tails_[kWeights + kVectorBytes]{};  // Their indexes.
};

HWY_POP_ATTRIBUTES

}  // namespace deltafin::coding::HWY_NAMESPACE
