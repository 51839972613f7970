// Restores kWidthStep consecutive weights, at any alignment, to F32 in registers.
//
// A group comes out as kParts vectors, in whatever order is cheapest for the encoding and the
// target. Column(part, lane) names that order, and the inputs are packed to match it.

#if defined(DELTAFIN_COMPUTE_CPU_WEIGHT_GROUPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_WEIGHT_GROUPS_INL_H_
#undef DELTAFIN_COMPUTE_CPU_WEIGHT_GROUPS_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_WEIGHT_GROUPS_INL_H_
#endif

#include <type_traits>

#include "compute/cpu/mxfp4_tables.h"
#include "compute/cpu/side_data.h"
#include "compute/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// The first (0) or the second (1) of the two BF16 values in each lane.
HWY_INLINE Floats WidenHalf(Words pairs, size_t half) {
  return hn::BitCast(
      kFloats, half == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kWords, 0xFFFF0000)));
}

constexpr size_t EvensThenOdds(size_t part, size_t lane) {
  return (part / 2 * kLanes + lane) * 2 + part % 2;
}

#if HWY_TARGET != HWY_AVX3 && HWY_TARGET != HWY_SCALAR
constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr hn::ScalableTag<uint16_t> kHalves;
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;

// The low nibbles of 16 bytes and then their high nibbles, each in a byte, make kParts / 4 vectors.
HWY_INLINE Bytes Nibbles(const std::byte* from, [[maybe_unused]] size_t vector) {
  const Words packed =
      hn::BitCast(kWords, hn::LoadDup128(kBytes, reinterpret_cast<const uint8_t*>(from)));
#if HWY_TARGET == HWY_AVX2
  // One shift by a count for each lane would do, but measures slower on Zen.
  const Words shifted = hn::ConcatUpperLower(kWords, hn::ShiftRight<4>(packed), packed);
#else
  const Words shifted = vector == 0 ? packed : hn::ShiftRight<4>(packed);
#endif
  return hn::And(hn::BitCast(kBytes, shifted), hn::Set(kBytes, 15));
}

// Joins the lower (0) or upper (1) half of each 16-byte block of two vectors, lane by lane.
template <typename Tag>
HWY_INLINE Words Interleave(Tag tag, hn::Vec<Tag> low, hn::Vec<Tag> high, size_t half) {
  return hn::BitCast(kWords, half == 0 ? hn::InterleaveLower(tag, low, high)
                                       : hn::InterleaveUpper(tag, low, high));
}
#endif

class Bf16Group {
 public:
  static constexpr size_t kValueBytes = 2 * kWidthStep;
  static constexpr size_t kScaleBytes = 0;

  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) { values_ = values; }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_SCALAR
  static constexpr size_t Column(size_t part, size_t lane) { return EvensThenOdds(part, lane); }

  HWY_INLINE Floats Part(size_t part) const {
    return WidenHalf(LoadWords(values_ + part / 2 * sizeof(Words)), part % 2);
  }
#else
  // The order in which packed weights come out with the fewest instructions.
  static constexpr size_t Column(size_t part, size_t lane) {
    return part % 2 * 16 + (part / 4 + lane / 4) * 8 + part / 2 % 2 * 4 + lane % 4;
  }

  HWY_INLINE Floats Part(size_t part) const {
    const auto weights = hn::BitCast(kHalves, LoadWords(values_ + part % 2 * 32 + part / 4 * 16));
    return hn::BitCast(kFloats, Interleave(kHalves, hn::Zero(kHalves), weights, part / 2 % 2));
  }
#endif

 private:
  const std::byte* values_;
};

class Mxfp4Group {
 public:
  static constexpr size_t kValueBytes = kMxfp4Group / 2;
  static constexpr size_t kScaleBytes = 1;

  // An implicit constructor would not be compiled for the target, which NEON's vectors need.
  HWY_INLINE Mxfp4Group() = default;

#if HWY_TARGET == HWY_AVX3
  // Each byte gets a lane, whose low four bits select from a vector of all 16 weights.
  static constexpr size_t Column(size_t part, size_t lane) { return EvensThenOdds(part, lane); }

  HWY_INLINE void Load(const std::byte* values, const std::byte* scale) {
    const hn::Full128<uint8_t> bytes;
    const Words codes =
        hn::PromoteTo(kWords, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(values)));
    const Floats table = InRegister(Get(kMxfp4Floats[static_cast<uint8_t>(*scale)].weights));
    parts_[0] = InRegister({_mm512_permutexvar_ps(codes.raw, table.raw)});
    parts_[1] = InRegister({_mm512_permutexvar_ps(hn::ShiftRight<4>(codes).raw, table.raw)});
  }
  HWY_INLINE Floats Part(size_t part) const { return parts_[part]; }

 private:
  Floats parts_[kParts];

#elif HWY_TARGET == HWY_SCALAR
  static constexpr size_t Column(size_t part, size_t /*lane*/) { return part; }

  HWY_INLINE void Load(const std::byte* values, const std::byte* scale) {
    values_ = values;
    table_ = kMxfp4Floats[static_cast<uint8_t>(*scale)].weights;
  }
  HWY_INLINE Floats Part(size_t part) const {
    return Splat(table_[(static_cast<uint8_t>(values_[part / 2]) >> (part % 2 * 4)) & 15]);
  }

 private:
  const std::byte* values_;
  const float* table_;

#else
  // Byte shuffles look up the two halves of each BF16 weight. The even columns fill one 16-byte
  // block and the odd columns another; with eight lanes, one vector holds both blocks.
  static constexpr size_t Column(size_t part, size_t lane) {
    const size_t byte = part / 2 % 2 * 8 + lane % 4 * 2 + part % 2;
    return byte * 2 + part / 4 + lane / 4;
  }

  HWY_INLINE void Load(const std::byte* values, const std::byte* scale) {
    const Mxfp4Bytes& table = kMxfp4Bytes[static_cast<uint8_t>(*scale)];
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) {
      const Bytes codes = Nibbles(values, i);
      const Bytes low = hn::TableLookupBytes(hn::Load(kBytes, table.low), codes);
      const Bytes high = hn::TableLookupBytes(hn::Load(kBytes, table.high), codes);
      pairs_[2 * i] = Interleave(kBytes, low, high, 0);
      pairs_[2 * i + 1] = Interleave(kBytes, low, high, 1);
    }
  }
  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(pairs_[part / 2], part % 2); }

 private:
  Words pairs_[kParts / 2];
#endif
};

// Gives what Bf16Group would, in the same order. A weight that has an escape is right only if its
// high byte is patched: by an exclusive or with byte PatchOffset(column) of kPatchBytes.
class PackedGroup {
 public:
  static constexpr size_t kValueBytes = kPackedGroupBytes;
  static constexpr size_t kScaleBytes = 0;
  static constexpr size_t Column(size_t part, size_t lane) { return Bf16Group::Column(part, lane); }

  HWY_INLINE PackedGroup() = default;

  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(pairs_[part / 2], part % 2); }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_SCALAR
  static constexpr size_t kPatchBytes = Bf16Group::kValueBytes;
  static constexpr size_t PatchOffset(size_t column) { return 2 * column + 1; }

  HWY_INLINE void LoadPatched(const std::byte* values, const std::byte* patch) {
    Load(values, nullptr);
    for (size_t i = 0; i < kParts / 2; ++i) {
      pairs_[i] = hn::Xor(pairs_[i], LoadWords(patch + i * sizeof(Words)));
    }
  }
#endif

#if HWY_TARGET == HWY_AVX3
  HWY_INLINE void SetBase(unsigned base) { table_ = kHighByteTables[base].words; }

  // Each 16-byte block makes eight columns. A word's code selects its high byte, and a masked
  // shuffle puts the low byte beside it.
  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) {
    alignas(64) static constexpr uint32_t kShifts[] = {0, 0, 0, 0, 4,  4,  4,  4,
                                                       8, 8, 8, 8, 12, 12, 12, 12};
    alignas(64) static constexpr uint16_t kLowBytes[] = {0, 2, 4, 6, 8, 10, 12, 14,  //
                                                         0, 2, 4, 6, 8, 10, 12, 14,  //
                                                         1, 3, 5, 7, 9, 11, 13, 15,  //
                                                         1, 3, 5, 7, 9, 11, 13, 15};
    constexpr __mmask64 kEvenBytes = 0x5555555555555555;
    const __m512i lows = _mm512_maskz_broadcast_i64x4(
        0xFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(values)));
    const __m512i nibbles = _mm512_maskz_broadcast_i32x4(
        0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(values + kPackedCodesOffset)));
    const Words codes = hn::Shr(Words{nibbles}, hn::Load(kWords, kShifts));
    const __m512i highs = _mm512_permutexvar_epi16(codes.raw, _mm512_load_si512(table_));
    pairs_[0] = {_mm512_mask_shuffle_epi8(highs, kEvenBytes, lows, _mm512_load_si512(kLowBytes))};
  }
  HWY_INLINE void StoreBf16(std::byte* to) const { StoreWords(pairs_[0], to); }

 private:
  const uint16_t* table_;

#elif HWY_TARGET == HWY_SCALAR
  HWY_INLINE void SetBase(unsigned base) { table_ = kHighByteTables[base].words; }

  HWY_NOINLINE void Load(const std::byte* values, const std::byte* /*scale*/) {
    uint16_t words[kPackedGroupBytes / 2];
    std::memcpy(words, values, sizeof words);
    const auto weight = [&](size_t column) -> uint32_t {
      const unsigned code = words[kPackedCodesOffset / 2 + column % 8] >> (column / 8 * 4);
      return table_[code & 15] | ((words[column % 16] >> (column / 16 * 8)) & 0xFF);
    };
    for (size_t i = 0; i < kParts / 2; ++i) {
      pairs_[i] = hn::Set(kWords, weight(2 * i) | (weight(2 * i + 1) << 16));
    }
  }
  HWY_INLINE void StoreBf16(std::byte* to) const {
    for (size_t i = 0; i < kParts / 2; ++i) StoreWords(pairs_[i], to + i * sizeof(Words));
  }

 private:
  const uint16_t* table_;

#else
  HWY_INLINE void SetBase(unsigned base) { table_ = kHighByteTables[base].bytes; }

  // The codes come out in the order of the low bytes: columns k and 16 + k in each 16-bit word.
  static constexpr size_t kPatchBytes = kWidthStep;
  static constexpr size_t PatchOffset(size_t column) { return column % 16 * 2 + column / 16; }

  HWY_INLINE void LoadPatched(const std::byte* values, const std::byte* patch) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) {
      const Bytes flips = hn::BitCast(kBytes, LoadWords(patch + i * sizeof(Words)));
      Join(values, i, hn::Xor(HighBytes(values, i), flips));
    }
  }
  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) {
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) Join(values, i, HighBytes(values, i));
  }
  HWY_INLINE void StoreBf16(std::byte* to) const {
    alignas(16) static constexpr uint8_t kApart[] = {0, 1, 4, 5, 8,  9,  12, 13,
                                                     2, 3, 6, 7, 10, 11, 14, 15};
    const hn::ScalableTag<uint64_t> fours;
    const Bytes order = hn::LoadDup128(kBytes, kApart);
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) {
      const Bytes lower = hn::TableLookupBytes(hn::BitCast(kBytes, pairs_[2 * i]), order);
      const Bytes upper = hn::TableLookupBytes(hn::BitCast(kBytes, pairs_[2 * i + 1]), order);
      DELTAFIN_UNROLL
      for (size_t half = 0; half < 2; ++half) {
        StoreWords(Interleave(fours, hn::BitCast(fours, lower), hn::BitCast(fours, upper), half),
                   to + half * 32 + i * 16);
      }
    }
  }

 private:
  HWY_INLINE Bytes HighBytes(const std::byte* values, size_t vector) const {
    return hn::TableLookupBytes(hn::Load(kBytes, table_),
                                Nibbles(values + kPackedCodesOffset, vector));
  }
  HWY_INLINE void Join(const std::byte* values, size_t vector, Bytes high) {
    const Bytes low = hn::BitCast(kBytes, LoadWords(values + vector * sizeof(Words)));
    pairs_[2 * vector] = Interleave(kBytes, low, high, 0);
    pairs_[2 * vector + 1] = Interleave(kBytes, low, high, 1);
  }

  const uint8_t* table_;
#endif
  Words pairs_[kParts / 2];
};

// Writes `count` groups of a packed row from `first` as BF16, and moves past their escapes.
// `values` is where the first of them lies.
HWY_INLINE void RestoreGroups(const std::byte* values, size_t first, size_t count,
                              PackedRowCursor& row, std::byte* bf16) {
  PackedGroup weights;
  weights.SetBase(row.base());
  for (size_t i = 0; i < count; ++i) {
    weights.Load(values + i * kPackedGroupBytes, nullptr);
    weights.StoreBf16(bf16 + i * Bf16Group::kValueBytes);
  }
  row.TakeEscapes(first, count, [&](size_t column, unsigned high_byte) {
    bf16[2 * column + 1] = static_cast<std::byte>(high_byte);
  });
}

// Gives the bytes as whole numbers. Their row's scale is left to the caller.
class Int8Group {
 public:
  static constexpr size_t kValueBytes = kWidthStep;
  static constexpr size_t kScaleBytes = 0;
  static constexpr size_t Column(size_t part, size_t lane) { return part * kLanes + lane; }

  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) {
    values_ = reinterpret_cast<const int8_t*>(values);
  }
  HWY_INLINE Floats Part(size_t part) const {
    const hn::ScalableTag<int32_t> whole;
    const hn::Rebind<int8_t, hn::ScalableTag<int32_t>> bytes;
    return hn::ConvertTo(kFloats, hn::PromoteTo(whole, hn::LoadU(bytes, values_ + part * kLanes)));
  }

 private:
  const int8_t* values_;
};

// Calls visit(std::type_identity<Group>()) for the encoding's group.
template <typename Visitor>
HWY_INLINE void WithGroupOf(Encoding encoding, const Visitor& visit) {
  switch (encoding) {
    case Encoding::kBf16:
      return visit(std::type_identity<Bf16Group>());
    case Encoding::kMxfp4:
      return visit(std::type_identity<Mxfp4Group>());
    case Encoding::kPacked:
      return visit(std::type_identity<PackedGroup>());
    case Encoding::kInt8:
      return visit(std::type_identity<Int8Group>());
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
