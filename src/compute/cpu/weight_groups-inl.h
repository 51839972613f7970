// Restores kWidthStep consecutive weights, at any alignment, to F32 in registers.
//
// A group comes out as kParts vectors. Parts 2v and 2v + 1 are the even and the odd columns of the
// same chains, and Pairs(v) is both as BF16, which holds every encoding's weights exactly.
// Chain(v, lane) says which chain a lane has: whichever is cheapest for the encoding and the
// target.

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

HWY_INLINE Words JoinHalves(Floats first, Floats second) {
  return hn::Or(hn::ShiftRight<16>(hn::BitCast(kWords, first)), hn::BitCast(kWords, second));
}

constexpr size_t ChainInOrder(size_t vector, size_t lane) { return vector * kLanes + lane; }

class Bf16Group {
 public:
  static constexpr size_t kValueBytes = 2 * kWidthStep;
  static constexpr size_t kScaleBytes = 0;
  static constexpr size_t Chain(size_t vector, size_t lane) { return ChainInOrder(vector, lane); }

  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) { values_ = values; }
  HWY_INLINE Words Pairs(size_t vector) const {
    return LoadWords(values_ + vector * sizeof(Words));
  }
  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(Pairs(part / 2), part % 2); }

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
  static constexpr size_t Chain(size_t vector, size_t lane) { return ChainInOrder(vector, lane); }

  HWY_INLINE void Load(const std::byte* values, const std::byte* scale) {
    const hn::Full128<uint8_t> bytes;
    const Words codes =
        hn::PromoteTo(kWords, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(values)));
    const Floats table = InRegister(Get(kMxfp4Floats[static_cast<uint8_t>(*scale)].weights));
    parts_[0] = InRegister({_mm512_permutexvar_ps(codes.raw, table.raw)});
    parts_[1] = InRegister({_mm512_permutexvar_ps(hn::ShiftRight<4>(codes).raw, table.raw)});
  }
  HWY_INLINE Words Pairs(size_t /*vector*/) const { return JoinHalves(parts_[0], parts_[1]); }
  HWY_INLINE Floats Part(size_t part) const { return parts_[part]; }

 private:
  Floats parts_[kParts];

#else
  // Each code gets a byte, and byte shuffles look up the two halves of its BF16 weight.
  static constexpr size_t Chain(size_t vector, size_t lane) {
    return (vector / 2 + lane / 4) * 8 + vector % 2 * 4 + lane % 4;
  }

  HWY_INLINE void Load(const std::byte* values, const std::byte* scale) {
    const Mxfp4Bytes& table = kMxfp4Bytes[static_cast<uint8_t>(*scale)];
    const hn::Rebind<uint8_t, hn::ScalableTag<uint16_t>> bytes;
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kChainVectors / 2; ++i) {
      const auto both = hn::PromoteTo(
          kHalves, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(values) + 8 * i));
      const Bytes codes =
          hn::And(hn::BitCast(kBytes, hn::Or(both, hn::ShiftLeft<4>(both))), hn::Set(kBytes, 15));
      const Bytes low = hn::TableLookupBytes(hn::Load(kBytes, table.low), codes);
      const Bytes high = hn::TableLookupBytes(hn::Load(kBytes, table.high), codes);
      pairs_[2 * i] = Interleave(kBytes, low, high, 0);
      pairs_[2 * i + 1] = Interleave(kBytes, low, high, 1);
    }
  }
  HWY_INLINE Words Pairs(size_t vector) const { return pairs_[vector]; }
  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(pairs_[part / 2], part % 2); }

 private:
  Words pairs_[kChainVectors];
#endif
};

// A weight that has an escape is right only if its high byte is patched: by an exclusive or with
// byte PatchOffset(column) of kPatchBytes.
class PackedGroup {
 public:
  static constexpr size_t kValueBytes = kPackedGroupBytes;
  static constexpr size_t kScaleBytes = 0;

  HWY_INLINE PackedGroup() = default;

#if HWY_TARGET == HWY_AVX3
  static constexpr size_t Chain(size_t vector, size_t lane) { return ChainInOrder(vector, lane); }
  static constexpr size_t kPatchBytes = Bf16Group::kValueBytes;
  static constexpr size_t PatchOffset(size_t column) { return 2 * column + 1; }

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
    pairs_ = {_mm512_mask_shuffle_epi8(highs, kEvenBytes, lows, _mm512_load_si512(kLowBytes))};
  }
  HWY_INLINE void LoadPatched(const std::byte* values, const std::byte* patch) {
    Load(values, nullptr);
    pairs_ = hn::Xor(pairs_, LoadWords(patch));
  }
  HWY_INLINE Words Pairs(size_t /*vector*/) const { return pairs_; }
  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(pairs_, part); }
  HWY_INLINE void StoreBf16(std::byte* to) const { StoreWords(pairs_, to); }

 private:
  const uint16_t* table_;
  Words pairs_;

#else
  // Each 16-byte block of a vector has columns k, 16 + k, k + 1, 17 + k and so on to 19 + k.
  static constexpr size_t Chain(size_t vector, size_t lane) {
    return (vector / 2 + lane / 4) * 4 + vector % 2 * 2 + lane % 4 / 2 + lane % 2 * 8;
  }
  // The codes come out in the order of the low bytes: columns k and 16 + k in each 16-bit word.
  static constexpr size_t kPatchBytes = kWidthStep;
  static constexpr size_t PatchOffset(size_t column) { return column % 16 * 2 + column / 16; }

  HWY_INLINE void SetBase(unsigned base) { table_ = kHighByteTables[base].bytes; }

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
  HWY_INLINE Words Pairs(size_t vector) const {
    alignas(16) static constexpr uint8_t kOrder[] = {0, 1, 4,  5,  2,  3,  6,  7,
                                                     8, 9, 12, 13, 10, 11, 14, 15};
    return Shuffled(vector, kOrder);
  }
  HWY_INLINE Floats Part(size_t part) const {
    constexpr uint8_t kNo = 0x80;
    alignas(16) static constexpr uint8_t kOrders[2][16] = {
        {kNo, kNo, 0, 1, kNo, kNo, 2, 3, kNo, kNo, 8, 9, kNo, kNo, 10, 11},
        {kNo, kNo, 4, 5, kNo, kNo, 6, 7, kNo, kNo, 12, 13, kNo, kNo, 14, 15}};
    return hn::BitCast(kFloats, Shuffled(part / 2, kOrders[part % 2]));
  }
  HWY_INLINE void StoreBf16(std::byte* to) const {
    alignas(16) static constexpr uint8_t kApart[] = {0, 1, 4, 5, 8,  9,  12, 13,
                                                     2, 3, 6, 7, 10, 11, 14, 15};
    const hn::ScalableTag<uint64_t> fours;
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) {
      DELTAFIN_UNROLL
      for (size_t half = 0; half < 2; ++half) {
        StoreWords(Interleave(fours, Shuffled(2 * i, kApart), Shuffled(2 * i + 1, kApart), half),
                   to + half * 32 + i * 16);
      }
    }
  }

 private:
  // The low nibbles of the codes and then their high nibbles make kParts / 4 vectors.
  HWY_INLINE Bytes HighBytes(const std::byte* values, [[maybe_unused]] size_t vector) const {
    const auto* from = reinterpret_cast<const uint8_t*>(values + kPackedCodesOffset);
    const Words codes = hn::BitCast(kWords, hn::LoadDup128(kBytes, from));
#if HWY_TARGET == HWY_AVX2
    // One shift by a count for each lane would do, but measures slower on Zen.
    const Words shifted = hn::ConcatUpperLower(kWords, hn::ShiftRight<4>(codes), codes);
#else
    const Words shifted = vector == 0 ? codes : hn::ShiftRight<4>(codes);
#endif
    return hn::TableLookupBytes(hn::Load(kBytes, table_),
                                hn::And(hn::BitCast(kBytes, shifted), hn::Set(kBytes, 15)));
  }
  HWY_INLINE void Join(const std::byte* values, size_t vector, Bytes high) {
    const Bytes low = hn::BitCast(kBytes, LoadWords(values + vector * sizeof(Words)));
    joined_[2 * vector] = Interleave(kBytes, low, high, 0);
    joined_[2 * vector + 1] = Interleave(kBytes, low, high, 1);
  }
  HWY_INLINE Words Shuffled(size_t vector, const uint8_t* order) const {
    return hn::BitCast(kWords, hn::TableLookupBytesOr0(hn::BitCast(kBytes, joined_[vector]),
                                                       hn::LoadDup128(kBytes, order)));
  }

  const uint8_t* table_;
  Words joined_[kChainVectors];
#endif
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
  static constexpr size_t Chain(size_t vector, size_t lane) { return ChainInOrder(vector, lane); }

  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) {
    values_ = reinterpret_cast<const int8_t*>(values);
  }
  HWY_INLINE Words Pairs(size_t vector) const {
    return JoinHalves(Part(2 * vector), Part(2 * vector + 1));
  }
  HWY_INLINE Floats Part(size_t part) const {
    const hn::ScalableTag<int16_t> halves;
    const hn::ScalableTag<int32_t> whole;
    const hn::Rebind<int8_t, hn::ScalableTag<int16_t>> bytes;
    const auto both = hn::BitCast(
        whole, hn::PromoteTo(halves, hn::LoadU(bytes, values_ + part / 2 * 2 * kLanes)));
#if HWY_TARGET == HWY_AVX2
    // Shifts are the bottleneck here, and multiplying the halves by 1 and 0 does the work of two.
    if (part % 2 == 0)
      return {_mm256_cvtepi32_ps(_mm256_madd_epi16(both.raw, _mm256_set1_epi32(1)))};
#endif
    return hn::ConvertTo(kFloats,
                         hn::ShiftRight<16>(part % 2 == 0 ? hn::ShiftLeft<16>(both) : both));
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
