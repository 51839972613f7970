// Moves bits between a dense run and the places that a mask names, as x86's pdep and pext do.
//
// NEON has neither, and AMD's processors before Zen 3 take hundreds of cycles for one. Without
// kPdep, scalar code only cuts the run into a piece for each word, and vectors do the rest.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_DEPOSIT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_DEPOSIT_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_DEPOSIT_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_DEPOSIT_INL_H_
#endif

#include "tensor/coding/vector/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

#undef DELTAFIN_UNROLL
#define DELTAFIN_UNROLL _Pragma("GCC unroll 32")

HWY_INLINE uint64_t WordAt(const std::byte* from) {
  uint64_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

struct alignas(64) Plane {
  uint64_t words[kPlaneWords];
};

// Room for a dense run of a bit for each weight of a stream, and for its writer to overshoot.
constexpr size_t kRunBytes = sizeof(Plane) + 320;

template <bool kPdep>
HWY_INLINE uint64_t MaybeDeposit(uint64_t bits, [[maybe_unused]] uint64_t mask) {
#if HWY_ARCH_X86
  if constexpr (kPdep) return _pdep_u64(bits, mask);
#endif
  return bits;
}

template <bool kPdep>
HWY_INLINE uint64_t MaybeExtract(uint64_t bits, [[maybe_unused]] uint64_t mask) {
#if HWY_ARCH_X86
  if constexpr (kPdep) return _pext_u64(bits, mask);
#endif
  return bits;
}

// An unaligned word has at least so many bits from any bit of its first byte.
constexpr size_t kBitsInOneLoad = 57;

// Takes bits from bit `at` of each run for kWords masks from `word`, and moves `at` past them. The
// runs are kRunBytes apart. A Spreader must finish what it leaves in `out`.
template <bool kPdep, size_t kRuns, size_t kWords = kVectorWords>
HWY_INLINE void TakeBits(const std::byte* runs, size_t& at, const Plane& masks, size_t word,
                         Plane* out) {
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kWords; ++i) {
    const uint64_t mask = masks.words[word + i];
    const size_t count = hwy::PopCount(mask);
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run) {
      const std::byte* from = runs + run * kRunBytes;
      uint64_t bits = WordAt(from + at / 8) >> at % 8;
      if (HWY_UNLIKELY(count > kBitsInOneLoad))
        bits |= WordAt(from + DivideUp(at, 8)) << (0 - at) % 8;
      out[run].words[word + i] = MaybeDeposit<kPdep>(bits, mask);
    }
    at += count;
  }
}

// The same for a vector of masks that are mostly so sparse that several can share a load.
template <bool kPdep, size_t kRuns>
HWY_INLINE void TakeFewBits(const std::byte* runs, size_t& at, const Plane& masks, size_t word,
                            Plane* out) {
  constexpr size_t kWords = std::min<size_t>(kVectorWords, 4);
  DELTAFIN_UNROLL
  for (size_t part = 0; part < kVectorWords; part += kWords) {
    const size_t start = at;
    uint64_t bits[kRuns];
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run)
      bits[run] = WordAt(runs + run * kRunBytes + at / 8) >> at % 8;
    DELTAFIN_UNROLL
    for (size_t i = 0; i < kWords; ++i) {
      const uint64_t mask = masks.words[word + part + i];
      const size_t count = hwy::PopCount(mask);
      DELTAFIN_UNROLL
      for (size_t run = 0; run < kRuns; ++run) {
        out[run].words[word + part + i] = MaybeDeposit<kPdep>(bits[run], mask);
        bits[run] >>= count % 64;
      }
      at += count;
    }
    if (HWY_UNLIKELY(at - start > kBitsInOneLoad)) {
      at = start;
      for (size_t i = 0; i < kWords; ++i)
        TakeBits<kPdep, kRuns, 1>(runs, at, masks, word + part + i, out);
    }
  }
}

// What a mask of four bits needs of a Spreader.
struct NibbleMoves {
  alignas(16) uint8_t zeros[16];
  alignas(16) uint8_t powers[16];  // 2^zeros
  alignas(16) uint8_t by_two[16];  // The places that take the bit two below,
  alignas(16) uint8_t by_one[16];  // and then those that take the bit one below.
};

constexpr NibbleMoves kNibbleMoves = [] {
  NibbleMoves moves{};
  for (unsigned mask = 0; mask < 16; ++mask) {
    for (unsigned place = 0; place < 4; ++place) {
      const unsigned distance = moves.zeros[mask];
      if ((mask >> place & 1) == 0) {
        ++moves.zeros[mask];
      } else {
        moves.by_two[mask] |= distance / 2 << (place - distance % 2);
        moves.by_one[mask] |= distance % 2 << place;
      }
    }
    moves.powers[mask] = 1 << moves.zeros[mask];
  }
  return moves;
}();

// Spreads the low bits of each 64-bit word over its mask, unless pdep has done so.
template <bool kPdep>
struct Spreader {
  HWY_INLINE explicit Spreader(Bits /*mask*/) {}
  HWY_INLINE Bits Spread(Bits bits) const { return bits; }
};

// The upper half of a word takes the bits shifted up by the zeros in the lower half of the mask,
// and so on down to nibbles. AVX2 shifts 16-bit lanes only by multiplying.
template <>
class Spreader<false> {
 public:
  HWY_INLINE explicit Spreader(Bits mask) {
    const Bits low = LowNibbles(mask);
    const Bits high = HighNibbles(mask);
    const Bits zeros = Of(kNibbleMoves.zeros, low) + Of(kNibbleMoves.zeros, high);
    const Bits zeros_of_16 = zeros + hn::ShiftRight<8>(zeros);
    const Bits zeros_of_32 = zeros_of_16 + hn::ShiftRight<16>(zeros_of_16);
    shift_32_ = hn::BitCast(kU64, zeros_of_32) & hn::Set(kU64, 0xFF);
    shift_16_ = zeros_of_16 & Repeat(0xFF);
    const auto low_powers = hn::BitCast(kU16, Of(kNibbleMoves.powers, low));
    const auto high_powers = hn::BitCast(kU16, Of(kNibbleMoves.powers, high));
    factors_[0] = low_powers & hn::Set(kU16, 0xFF);
    factors_[1] = factors_[0] * (high_powers & hn::Set(kU16, 0xFF));
    factors_[2] = factors_[1] * hn::ShiftRight<8>(low_powers);
    by_two_ = Of(kNibbleMoves.by_two, low) | hn::ShiftLeft<4>(Of(kNibbleMoves.by_two, high));
    by_one_ = Of(kNibbleMoves.by_one, low) | hn::ShiftLeft<4>(Of(kNibbleMoves.by_one, high));
    staying_ = mask ^ by_one_;
  }

  HWY_INLINE Bits Spread(Bits bits) const {
    bits = hn::OddEven(hn::BitCast(kU32, hn::BitCast(kU64, bits) << shift_32_), bits);
    const auto halves = hn::OddEven(hn::BitCast(kU16, bits << shift_16_), hn::BitCast(kU16, bits));
    bits = hn::BitCast(kU32, halves);
    DELTAFIN_UNROLL
    for (size_t i = 0; i < 3; ++i)
      bits = Select(Repeat(0x00F000F0u << 4 * i), hn::BitCast(kU32, halves * factors_[i]), bits);
    bits = Select(by_two_, hn::ShiftLeft<2>(bits), bits);
    return (bits & staying_) | ((bits + bits) & by_one_);
  }

 private:
  static HWY_INLINE Bits Of(const uint8_t* table, Bits nibbles) {
    return LookUp(hn::BitCast(kU32, hn::LoadDup128(kU8, table)), nibbles);
  }

  hn::Vec<hn::ScalableTag<uint64_t>> shift_32_;
  Bits shift_16_;
  hn::Vec<hn::ScalableTag<uint16_t>> factors_[3];
  Bits by_two_, by_one_, staying_;
};

// Appends up to kMostBits at a time to runs that are kRunBytes apart. It leaves zeros after them,
// and needs those to go on with a run.
template <size_t kRuns, size_t kMostBits>
class RunWriter {
 public:
  HWY_INLINE RunWriter(std::byte* runs, size_t at) : runs_(runs), at_(at) {
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run)
      last_[run] = at % 8 == 0 ? 0 : std::to_integer<uint64_t>(*Place(run));
  }

  HWY_INLINE void Add(const uint64_t (&bits)[kRuns], size_t count) {
    const size_t used = at_ % 8;
    const size_t finished = RoundDown(used + count, 8);
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run) {
      const uint64_t word = last_[run] | bits[run] << used;
      std::memcpy(Place(run), &word, sizeof word);
      last_[run] = word >> finished % 64;
      if (kMostBits > 56 && HWY_UNLIKELY(finished == 64))
        last_[run] = bits[run] >> 1 >> (63 - used);
    }
    at_ += count;
  }

  // Returns the bit after the last.
  HWY_INLINE size_t Finish() {
    Add({}, 0);
    return at_;
  }

 private:
  std::byte* Place(size_t run) const { return runs_ + run * kRunBytes + at_ / 8; }

  std::byte* runs_;
  size_t at_;
  uint64_t last_[kRuns];  // The bits of the unfinished byte.
};

// Packs the masked bits of each word into its low end. Each bit goes down by the number of zeros
// below it in the mask, and round i moves those for which that number has bit i.
template <size_t kRuns>
HWY_INLINE void PackWords(const Plane& masks, size_t word, Plane* planes) {
  auto mask = hn::Load(kU64, masks.words + word);
  decltype(mask) bits[kRuns];
  DELTAFIN_UNROLL
  for (size_t run = 0; run < kRuns; ++run)
    bits[run] = hn::Load(kU64, planes[run].words + word) & mask;
  auto zeros = hn::ShiftLeft<1>(hn::Not(mask));
  DELTAFIN_UNROLL
  for (int round = 0; round < 6; ++round) {
    auto odd = zeros;
    DELTAFIN_UNROLL
    for (int i = 0; i < 6; ++i) odd = odd ^ hn::ShiftLeftSame(odd, 1 << i);
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run)
      bits[run] = hn::AndNot(odd, bits[run]) | hn::ShiftRightSame(bits[run] & odd, 1 << round);
    zeros = hn::AndNot(odd, zeros);
  }
  DELTAFIN_UNROLL
  for (size_t run = 0; run < kRuns; ++run) hn::Store(bits[run], kU64, planes[run].words + word);
}

// Appends the masked bits of each plane to its run, from bit `at`, and returns the bit after those.
// It may spoil the planes, which like the masks must be set to the end of a vector.
template <bool kPdep, size_t kRuns, size_t kMostBits = 64>
HWY_INLINE size_t AppendBits(Plane* planes, const Plane& masks, size_t words, std::byte* runs,
                             size_t at) {
  if constexpr (!kPdep) {
    for (size_t word = 0; word < words; word += kVectorWords) PackWords<kRuns>(masks, word, planes);
  }
  RunWriter<kRuns, kMostBits> writer(runs, at);
  for (size_t word = 0; word < words; ++word) {
    const uint64_t mask = masks.words[word];
    uint64_t bits[kRuns];
    DELTAFIN_UNROLL
    for (size_t run = 0; run < kRuns; ++run)
      bits[run] = MaybeExtract<kPdep>(planes[run].words[word], mask);
    writer.Add(bits, hwy::PopCount(mask));
  }
  return writer.Finish();
}

}  // namespace deltafin::coding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
