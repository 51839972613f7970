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

#include "compute/cpu/mxfp4_tables.h"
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

class Bf16Group {
 public:
  static constexpr size_t kValueBytes = 2 * kWidthStep;
  static constexpr size_t kScaleBytes = 0;
  static constexpr size_t Column(size_t part, size_t lane) { return EvensThenOdds(part, lane); }

  HWY_INLINE void Load(const std::byte* values, const std::byte* /*scale*/) { values_ = values; }
  HWY_INLINE Floats Part(size_t part) const {
    return WidenHalf(LoadWords(values_ + part / 2 * sizeof(Words)), part % 2);
  }

 private:
  const std::byte* values_;
};

class Mxfp4Group {
 public:
  static constexpr size_t kValueBytes = kMxfp4Group / 2;
  static constexpr size_t kScaleBytes = 1;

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
    const hn::ScalableTag<uint8_t> bytes;
    const Mxfp4Bytes& table = kMxfp4Bytes[static_cast<uint8_t>(*scale)];
    const Words packed =
        hn::BitCast(kWords, hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(values)));
#if HWY_TARGET == HWY_AVX2
    alignas(32) static constexpr uint32_t kShifts[] = {0, 0, 0, 0, 4, 4, 4, 4};
    const Words shifted[] = {hn::Shr(packed, hn::Load(kWords, kShifts))};
#else
    const Words shifted[] = {packed, hn::ShiftRight<4>(packed)};
#endif
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kParts / 4; ++i) {
      const auto codes = hn::And(hn::BitCast(bytes, shifted[i]), hn::Set(bytes, 15));
      const auto low = hn::TableLookupBytes(hn::Load(bytes, table.low), codes);
      const auto high = hn::TableLookupBytes(hn::Load(bytes, table.high), codes);
      pairs_[2 * i] = hn::BitCast(kWords, hn::InterleaveLower(bytes, low, high));
      pairs_[2 * i + 1] = hn::BitCast(kWords, hn::InterleaveUpper(bytes, low, high));
    }
  }
  HWY_INLINE Floats Part(size_t part) const { return WidenHalf(pairs_[part / 2], part % 2); }

 private:
  Words pairs_[kParts / 2];
#endif
};

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
