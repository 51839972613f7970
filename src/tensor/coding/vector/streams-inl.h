// What the vector decoders share: the walk over an expert's streams, and their scales.

#if defined(DELTAFIN_TENSOR_CODING_VECTOR_STREAMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_TENSOR_CODING_VECTOR_STREAMS_INL_H_
#undef DELTAFIN_TENSOR_CODING_VECTOR_STREAMS_INL_H_
#else
#define DELTAFIN_TENSOR_CODING_VECTOR_STREAMS_INL_H_
#endif

#include "tensor/coding/vector/deposit-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::coding::HWY_NAMESPACE {

// A stream with 255 exceptions, in which every weight has the longest tail.
constexpr size_t kLongestStreamBytes =
    ExceptionsOffset(kStreamGroups) + 2 * size_t{255} + (1 + kTailedHead) * kPlaneWords * 8;
// The decoder reads no further from a stream's start, whatever it finds.
constexpr size_t kStreamReachBytes = kLongestStreamBytes + kBitSlackBytes;
constexpr size_t kFetchAheadBytes = 16 * kKiB;

inline NibbleMap::Table TabulateValues(const PrefixCode& code) {
  NibbleMap::Table table{};
  std::ranges::copy(code.values, table.begin());
  return table;
}

// Fetches the next kShare vectors into the second-level cache. A decoder spreads four planes' worth
// over its loops, which is a little more than a usual stream. The address may lie beyond the
// expert.
template <size_t kShare>
HWY_INLINE void FetchAhead(uintptr_t& address) {
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kShare * kVectorBytes; i += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + i), 0, 2);
  }
  address += kShare * kVectorBytes;
}

// Returns the offset of the fourth bits.
HWY_INLINE size_t DecodeScales(const std::byte* stream, std::byte* scales) {
  constexpr hn::CappedTag<uint8_t, kCodedGroupStep> kScales;
  const auto* bytes = reinterpret_cast<const uint8_t*>(stream);
  const auto usual = hn::Set(kScales, bytes[StreamScaleOffset(kStreamGroups)]);
  for (size_t group = 0; group < kStreamGroups; group += hn::MaxLanes(kScales)) {
    const auto flagged = hn::LoadMaskBits(kScales, bytes + FlagsOffset(kStreamGroups) + group / 8);
    hn::StoreU(usual + hn::VecFromMask(kScales, flagged), kScales,
               reinterpret_cast<uint8_t*>(scales + group));
  }
  size_t at = ExceptionsOffset(kStreamGroups);
  for (const size_t end = at + size_t{2} * bytes[at - 1]; at < end; at += 2) {
    scales[bytes[at]] = stream[at + 1];
  }
  return at;
}

HWY_INLINE const std::byte* HeadsAt(const std::byte* stream, size_t plane, size_t word) {
  return stream + (plane * kPlaneWords + word) * sizeof(uint64_t);
}

HWY_INLINE uint32_t FlagsAt(const std::byte* stream, size_t word) {
  return FlagsFrom<kBlockGroups>(stream + FlagsOffset(kStreamGroups), 2 * word);
}

HWY_INLINE Bits FindLongHeads(const LongHeads& long_heads, const std::byte* stream, size_t word) {
  return long_heads.Among(Get(HeadsAt(stream, 0, word)), Get(HeadsAt(stream, 1, word)),
                          Get(HeadsAt(stream, 2, word)), FlagsAt(stream, word));
}

HWY_INLINE Bits FindTails(Bits fourth_bits, const std::byte* stream, size_t word) {
  return fourth_bits & Get(HeadsAt(stream, 0, word)) & Get(HeadsAt(stream, 1, word)) &
         Get(HeadsAt(stream, 2, word));
}

// Copies a stream to kStreamReachBytes of zeros. A short one gains groups whose heads are 0, which
// take no further bits.
inline void PadStream(std::span<const std::byte> from, size_t groups, std::byte* to) {
  const auto take = [&](size_t most_bytes, size_t offset) {
    const size_t bytes = std::min(most_bytes, from.size());
    std::memcpy(to + offset, from.data(), bytes);
    from = from.subspan(bytes);
  };
  for (size_t i = 0; i < kHeadBits; ++i) take(groups * sizeof(uint32_t), i * sizeof(Plane));
  take(groups / 8, FlagsOffset(kStreamGroups));
  take(kStreamReachBytes - StreamScaleOffset(kStreamGroups), StreamScaleOffset(kStreamGroups));
}

// A Decoder takes a stream of kStreamGroups, and may read kStreamReachBytes of it. It looks for
// tails up to `end`, which is at most kLongestStreamBytes.
template <typename Decoder>
void DecodeWith(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                std::byte* scales) {
  PrefixCodes codes;
  std::memcpy(&codes, expert.data, sizeof codes);
  Decoder decoder(codes);
  for (size_t stream = first; stream < first + count; ++stream) {
    const size_t groups = GroupsOfStream(expert.groups, stream);
    const size_t start = std::min(OffsetOfStream(expert, stream), expert.bytes);
    const std::span rest(expert.data + start, expert.bytes - start);
    const size_t end = std::min(
        OffsetOfStream(expert, stream + 1) - start + StreamScaleOffset(kStreamGroups - groups),
        kLongestStreamBytes);
    if (groups == kStreamGroups && rest.size() >= kStreamReachBytes) {
      decoder.Decode(rest.data(), end, values, scales);
    } else {
      std::byte padded[kStreamReachBytes] = {};
      std::byte all_values[kStreamGroups * kGroupValueBytes];
      std::byte all_scales[kStreamGroups];
      PadStream(rest, groups, padded);
      decoder.Decode(padded, end, all_values, all_scales);
      std::memcpy(values, all_values, groups * kGroupValueBytes);
      std::memcpy(scales, all_scales, groups);
    }
    values += groups * kGroupValueBytes;
    scales += groups;
  }
}

}  // namespace deltafin::coding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
