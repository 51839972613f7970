#include "tensor/coding/encode.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace deltafin {
namespace {

constexpr unsigned kNegativeZero = 8;
constexpr uint8_t kNanScale = 255;

using ValueCounts = std::array<uint64_t, 16>;
using ScaleCounts = std::array<uint32_t, 256>;

class BitWriter {
 public:
  explicit BitWriter(Bytes& bytes) : bytes_(bytes) {}

  void Add(bool bit) {
    if (count_ % 8 == 0) bytes_.push_back(std::byte{0});
    bytes_.back() |= static_cast<std::byte>(bit << count_++ % 8);
  }

 private:
  Bytes& bytes_;
  size_t count_ = 0;
};

unsigned ValueAt(const std::byte* values, size_t weight) {
  return std::to_integer<unsigned>(values[weight / 2] >> (weight % 2 * 4)) & 15;
}

unsigned WithoutZeroSign(unsigned value) { return value == kNegativeZero ? 0 : value; }

ScaleCounts CountScales(std::span<const uint8_t> scales) {
  ScaleCounts counts{};
  for (const uint8_t scale : scales) ++counts[scale];
  return counts;
}

// How many groups need no exception, if their stream has this scale.
uint32_t CountCovered(const ScaleCounts& counts, size_t scale) {
  return counts[scale] + (scale > 0 ? counts[scale - 1] : 0);
}

uint8_t FindBestScale(const ScaleCounts& counts) {
  size_t best = 0;
  for (size_t scale = 1; scale < counts.size(); ++scale) {
    if (CountCovered(counts, scale) > CountCovered(counts, best)) best = scale;
  }
  return best;
}

// A stream keeps to the expert's scale unless its own is far better, since the prefix codes fit
// best if a flag means the same everywhere.
std::vector<uint8_t> ChooseStreamScales(std::span<const uint8_t> scales) {
  const uint8_t usual = FindBestScale(CountScales(scales));
  std::vector<uint8_t> chosen;
  for (size_t first = 0; first < scales.size(); first += kStreamGroups) {
    const size_t groups = std::min(kStreamGroups, scales.size() - first);
    const ScaleCounts counts = CountScales(scales.subspan(first, groups));
    const uint8_t own = FindBestScale(counts);
    const size_t covered = CountCovered(counts, usual);
    chosen.push_back(covered == 0 || CountCovered(counts, own) > covered + groups / 8 ? own
                                                                                      : usual);
  }
  return chosen;
}

// A code's indexes, from the shortest code word to the longest.
std::vector<unsigned> ListIndexes(unsigned short_heads) {
  std::vector<unsigned> indexes(kTailedHead + 1);
  std::iota(indexes.begin(), indexes.end(), 0);
  for (unsigned head = short_heads; head < kTailedHead; ++head) indexes.push_back(8 + head);
  for (unsigned zeros = 0; zeros < short_heads; ++zeros) indexes.push_back(8 + zeros);
  return indexes;
}

bool HasTail(unsigned index, unsigned short_heads) { return index >= 8 && index - 8 < short_heads; }

unsigned CountBits(unsigned index, unsigned short_heads) {
  return HasTail(index, short_heads) ? 5 + index - 8 : index < short_heads ? 3 : 4;
}

PrefixCode FitCode(const ValueCounts& counts) {
  std::array<uint8_t, 15> ranked = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15};
  std::ranges::stable_sort(ranked, std::greater(), [&](uint8_t value) { return counts[value]; });
  PrefixCode best{};
  uint64_t least_bits = UINT64_MAX;
  for (uint8_t short_heads = 1; short_heads <= kTailedHead; ++short_heads) {
    const std::vector<unsigned> indexes = ListIndexes(short_heads);
    PrefixCode code = {.short_heads = short_heads};
    uint64_t bits = 0;
    for (size_t rank = 0; rank < ranked.size(); ++rank) {
      code.values[indexes[rank]] = ranked[rank];
      bits += counts[ranked[rank]] * CountBits(indexes[rank], short_heads);
    }
    if (bits >= least_bits) continue;
    least_bits = bits;
    best = code;
  }
  return best;
}

void AppendStream(const PrefixCodes& codes, const std::byte* values,
                  std::span<const uint8_t> scales, uint8_t stream_scale, Bytes& out) {
  const size_t groups = scales.size();
  std::vector<uint32_t> planes(kHeadBits * groups);
  std::vector<bool> fourth_bits;
  std::vector<unsigned> tails;
  for (size_t group = 0; group < groups; ++group) {
    const PrefixCode& code = codes[scales[group] < stream_scale];
    std::array<unsigned, kMxfp4Group> indexes{};
    for (size_t column = 0; column < kMxfp4Group; ++column) {
      const unsigned value = WithoutZeroSign(ValueAt(values, group * kMxfp4Group + column));
      indexes[HeadBitOf(column)] = std::ranges::find(code.values, value) - code.values.begin();
    }
    for (size_t bit = 0; bit < indexes.size(); ++bit) {
      const bool has_tail = HasTail(indexes[bit], code.short_heads);
      const unsigned head = has_tail ? kTailedHead : indexes[bit] % 8;
      for (size_t i = 0; i < kHeadBits; ++i) planes[i * groups + group] |= (head >> i & 1) << bit;
      if (head >= code.short_heads) fourth_bits.push_back(indexes[bit] >= 8);
      if (has_tail) tails.push_back(indexes[bit] - 8);
    }
  }
  for (const std::byte byte : std::as_bytes(std::span(planes))) out.push_back(byte);
  BitWriter flags(out);
  for (const uint8_t scale : scales) flags.Add(scale < stream_scale);
  out.push_back(std::byte{stream_scale});
  const size_t count_at = out.size();
  out.push_back(std::byte{0});
  for (size_t group = 0; group < groups; ++group) {
    if (scales[group] == stream_scale || scales[group] + 1 == stream_scale) continue;
    out.push_back(static_cast<std::byte>(group));
    out.push_back(std::byte{scales[group]});
  }
  out[count_at] = static_cast<std::byte>((out.size() - count_at) / 2);
  BitWriter bits(out);
  for (const bool bit : fourth_bits) bits.Add(bit);
  for (const unsigned zeros : tails) {
    for (unsigned i = 0; i <= zeros; ++i) bits.Add(i == zeros);
  }
  while (out.size() % 4 != 0) out.push_back(std::byte{0});
}

}  // namespace

std::optional<EncodedExpert> EncodeExpert(std::span<const std::byte> plain, size_t most_bytes) {
  const size_t groups = plain.size() / (kGroupValueBytes + 1);
  DELTAFIN_ASSERT(groups % kCodedGroupStep == 0 && plain.size() % (kGroupValueBytes + 1) == 0);
  const std::span scales(reinterpret_cast<const uint8_t*>(plain.last(groups).data()), groups);
  if (std::ranges::find(scales, kNanScale) != scales.end()) return {};
  const std::vector<uint8_t> stream_scales = ChooseStreamScales(scales);

  EncodedExpert expert;
  std::array<ValueCounts, 2> counts{};
  BitWriter signs(expert.zero_signs);
  for (size_t weight = 0; weight < groups * kMxfp4Group; ++weight) {
    const size_t group = weight / kMxfp4Group;
    const unsigned value = ValueAt(plain.data(), weight);
    ++counts[scales[group] < stream_scales[group / kStreamGroups]][WithoutZeroSign(value)];
    if (WithoutZeroSign(value) == 0) signs.Add(value == kNegativeZero);
  }
  const PrefixCodes codes = {FitCode(counts[0]), FitCode(counts[1])};

  expert.coded.resize(FirstStreamOffset(groups));
  std::vector<uint32_t> directory = {static_cast<uint32_t>(expert.coded.size())};
  for (size_t first = 0; first < groups; first += kStreamGroups) {
    AppendStream(codes, &plain[first * kGroupValueBytes],
                 scales.subspan(first, std::min(kStreamGroups, groups - first)),
                 stream_scales[first / kStreamGroups], expert.coded);
    if (expert.coded.size() > std::min<size_t>(most_bytes, UINT32_MAX)) return {};
    directory.push_back(expert.coded.size());
  }
  std::memcpy(expert.coded.data(), &codes, sizeof codes);
  std::memcpy(&expert.coded[sizeof codes], directory.data(), directory.size() * sizeof(uint32_t));
  return expert;
}

}  // namespace deltafin
