// Turns values of four bits into bit planes and back. A *block* is a group for each 32-bit lane.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_PLANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_PLANES_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_PLANES_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_PLANES_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "tensor/coding/stream_coder.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint8_t> kU8;
constexpr hn::ScalableTag<uint16_t> kU16;
constexpr hn::ScalableTag<uint32_t> kU32;
constexpr hn::ScalableTag<uint64_t> kU64;
using Bits = hn::Vec<hn::ScalableTag<uint32_t>>;

constexpr size_t kBlockGroups = hn::MaxLanes(kU32);
constexpr size_t kVectorBytes = hn::MaxLanes(kU8);
constexpr size_t kVectorWords = hn::MaxLanes(kU64);
// The groups whose values fill a vector.
constexpr size_t kVectorGroups = kVectorBytes / kGroupValueBytes;
constexpr size_t kPlaneWords = kStreamGroups * kMxfp4Group / 64;
static_assert(kCodedGroupStep % kBlockGroups == 0);

HWY_INLINE Bits Repeat(uint32_t word) { return hn::Set(kU32, word); }
HWY_INLINE Bits Get(const void* from) {
  return hn::BitCast(kU32, hn::LoadU(kU8, static_cast<const uint8_t*>(from)));
}
HWY_INLINE void Put(Bits bits, void* to) {
  hn::StoreU(hn::BitCast(kU8, bits), kU8, static_cast<uint8_t*>(to));
}

// Bit by bit, `mask ? yes : no`.
HWY_INLINE Bits Select(Bits mask, Bits yes, Bits no) {
#if HWY_TARGET == HWY_AVX3
  return hn::IfVecThenElse(mask, yes, no);
#else
  return ((yes ^ no) & mask) ^ no;
#endif
}

// Each byte of `indexes` picks one of the 16 bytes of `table` that are in its part of the vector.
HWY_INLINE Bits LookUp(Bits table, Bits indexes) {
  return hn::BitCast(kU32,
                     hn::TableLookupBytes(hn::BitCast(kU8, table), hn::BitCast(kU8, indexes)));
}
HWY_INLINE Bits LowNibbles(Bits bits) { return bits & Repeat(0x0F0F0F0F); }
HWY_INLINE Bits HighNibbles(Bits bits) { return LowNibbles(hn::ShiftRight<4>(bits)); }

// So many flags from that of `group`, which is a multiple of their number.
template <size_t kCount>
HWY_INLINE uint32_t FlagsFrom(const void* flags, size_t group) {
  uint32_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(flags) + group / 8, sizeof word);
  return word >> (kCount < 8 ? group % 8 : 0) & ((1u << kCount) - 1);
}

HWY_INLINE auto FlaggedLanes(uint32_t flags) {
#if HWY_TARGET == HWY_AVX3
  const uint64_t bits = flags;
  return hn::LoadMaskBits(kU32, reinterpret_cast<const uint8_t*>(&bits));
#else
  return hn::TestBit(Repeat(flags), Repeat(1) << hn::Iota(kU32, 0));
#endif
}

// A block's four planes, or its four vectors of values.
struct Quad {
  Bits a, b, c, d;
};

HWY_INLINE Quad GetQuad(const std::byte* from) {
  return {Get(from), Get(from + kVectorBytes), Get(from + 2 * kVectorBytes),
          Get(from + 3 * kVectorBytes)};
}

HWY_INLINE void PutQuad(const Quad& quad, std::byte* to) {
  Put(quad.a, to);
  Put(quad.b, to + kVectorBytes);
  Put(quad.c, to + 2 * kVectorBytes);
  Put(quad.d, to + 3 * kVectorBytes);
}

// Swaps the bits of `high` that are in `mask` with those of `low` that are kShift above it.
template <int kShift>
HWY_INLINE void SwapBits(uint32_t mask, Bits& low, Bits& high) {
#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM  // Select is one instruction.
  const Bits raised = hn::ShiftLeft<kShift>(high);
  high = Select(Repeat(mask), hn::ShiftRight<kShift>(low), high);
  low = Select(Repeat(mask), low, raised);
#else
  const Bits changed = (hn::ShiftRight<kShift>(low) ^ high) & Repeat(mask);
  high = high ^ changed;
  low = low ^ hn::ShiftLeft<kShift>(changed);
#endif
}

// Bit j of a nibble of vector i becomes bit i of that nibble of vector j.
HWY_INLINE Quad TransposeBits(Quad q) {
  SwapBits<1>(0x55555555, q.a, q.b);
  SwapBits<1>(0x55555555, q.c, q.d);
  SwapBits<2>(0x33333333, q.a, q.c);
  SwapBits<2>(0x33333333, q.b, q.d);
  return q;
}

// The same for the four words in each 16 bytes.
HWY_INLINE Quad TransposeWords(const Quad& q) {
  const auto ab_low = hn::BitCast(kU64, hn::InterleaveLower(kU32, q.a, q.b));
  const auto ab_high = hn::BitCast(kU64, hn::InterleaveUpper(kU32, q.a, q.b));
  const auto cd_low = hn::BitCast(kU64, hn::InterleaveLower(kU32, q.c, q.d));
  const auto cd_high = hn::BitCast(kU64, hn::InterleaveUpper(kU32, q.c, q.d));
  return {hn::BitCast(kU32, hn::InterleaveLower(kU64, ab_low, cd_low)),
          hn::BitCast(kU32, hn::InterleaveUpper(kU64, ab_low, cd_low)),
          hn::BitCast(kU32, hn::InterleaveLower(kU64, ab_high, cd_high)),
          hn::BitCast(kU32, hn::InterleaveUpper(kU64, ab_high, cd_high))};
}

// Transposes each vector's lanes, as a matrix of kRows rows. This makes up for TransposeWords,
// which does not cross from one 16 bytes to the next.
template <size_t kRows>
HWY_INLINE Quad TransposeLanes(const Quad& q) {
  if constexpr (kVectorGroups == 1) return q;
  static constexpr auto kSources = [] {
    std::array<int32_t, kBlockGroups> sources{};
    for (size_t i = 0; i < kBlockGroups; ++i)
      sources[i] = static_cast<int32_t>(i % kRows * (kBlockGroups / kRows) + i / kRows);
    return sources;
  }();
  const auto sources = hn::SetTableIndices(kU32, kSources.data());
  return {hn::TableLookupLanes(q.a, sources), hn::TableLookupLanes(q.b, sources),
          hn::TableLookupLanes(q.c, sources), hn::TableLookupLanes(q.d, sources)};
}

HWY_INLINE Quad ToValues(const Quad& planes) {
  return TransposeWords(TransposeBits(TransposeLanes<4>(planes)));
}

HWY_INLINE Quad ToPlanes(const Quad& values) {
  return TransposeLanes<kVectorGroups>(TransposeBits(TransposeWords(values)));
}

// Swaps the bits in `mask` with those kShift above it.
template <int kShift>
HWY_INLINE Bits SwapWithin(uint32_t mask, Bits bits) {
  const Bits changed = (hn::ShiftRight<kShift>(bits) ^ bits) & Repeat(mask);
  return bits ^ changed ^ hn::ShiftLeft<kShift>(changed);
}

// Moves bit HeadBitOf(column) of each word to bit `column`. Each step swaps two bits of its place.
HWY_INLINE Bits ToColumnOrder(Bits plane) {
  plane = SwapWithin<6>(0x00CC00CC, SwapWithin<3>(0x0A0A0A0A, plane));
  return SwapWithin<8>(0x0000FF00, SwapWithin<12>(0x0000F0F0, plane));
}

HWY_INLINE Bits FromColumnOrder(Bits plane) {
  plane = SwapWithin<12>(0x0000F0F0, SwapWithin<8>(0x0000FF00, plane));
  return SwapWithin<3>(0x0A0A0A0A, SwapWithin<6>(0x00CC00CC, plane));
}

// Replaces nibbles by one of two tables, as their group's flag says.
class NibbleMap {
 public:
  using Table = std::array<uint8_t, 16>;

  NibbleMap(const Table& unflagged, const Table& flagged) {
    for (size_t flags = 0; flags < kMixes; ++flags) {
      for (size_t group = 0; group < kVectorGroups; ++group) {
        const Table& table = (flags >> group & 1) != 0 ? flagged : unflagged;
        std::memcpy(&low_[flags][group * table.size()], table.data(), table.size());
      }
      const Bits low = LowNibbles(Get(low_[flags]));
      Put(low, low_[flags]);
      Put(hn::ShiftLeft<4>(low), high_[flags]);
    }
  }

  // `flags` are those of the block.
  HWY_INLINE Quad Apply(const Quad& q, uint32_t flags) const {
    return {Apply(q.a, flags), Apply(q.b, flags >> kVectorGroups),
            Apply(q.c, flags >> 2 * kVectorGroups), Apply(q.d, flags >> 3 * kVectorGroups)};
  }

  // For one vector, whose low and high nibbles have a byte each.
  HWY_INLINE Bits Join(Bits low, Bits high, uint32_t flags) const {
    return LookUp(Get(low_[flags % kMixes]), low) | LookUp(Get(high_[flags % kMixes]), high);
  }

 private:
  static constexpr size_t kMixes = 1 << kVectorGroups;

  HWY_INLINE Bits Apply(Bits nibbles, uint32_t flags) const {
    return Join(LowNibbles(nibbles), HighNibbles(nibbles), flags);
  }

  // A vector of tables for each mix of flags that its groups can have.
  HWY_ALIGN uint8_t low_[kMixes][kVectorBytes];
  HWY_ALIGN uint8_t high_[kMixes][kVectorBytes];
};

// Finds the heads that have a fourth bit: those that carry when 8 - short_heads is added.
class LongHeads {
 public:
  explicit LongHeads(const PrefixCodes& codes) {
    for (size_t flag = 0; flag < codes.size(); ++flag) {
      for (size_t i = 0; i < kHeadBits; ++i)
        addends_[flag][i] = Repeat(0 - ((8u - codes[flag].short_heads) >> i & 1));
    }
  }

  HWY_INLINE Bits Among(Bits low, Bits middle, Bits high, uint32_t flags) const {
    const auto flagged = FlaggedLanes(flags);
    Bits carry = low & hn::IfThenElse(flagged, addends_[1][0], addends_[0][0]);
    carry = Select(middle ^ carry, hn::IfThenElse(flagged, addends_[1][1], addends_[0][1]), carry);
    return Select(high ^ carry, hn::IfThenElse(flagged, addends_[1][2], addends_[0][2]), carry);
  }

 private:
  Bits addends_[2][kHeadBits];
};

}  // namespace deltafin::coding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
