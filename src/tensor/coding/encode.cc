#include "tensor/coding/encode.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace deltafin {
namespace {

constexpr uint8_t kNanScale = 255;

using ScaleCounts = std::array<uint32_t, 256>;

ScaleCounts CountScales(std::span<const uint8_t> scales) {
  // Most scales are equal, and each increment of one counter would wait for the last.
  std::array<ScaleCounts, 4> parts{};
  for (size_t i = 0; i < scales.size(); i += 4) {
    ++parts[0][scales[i]];
    ++parts[1][scales[i + 1]];
    ++parts[2][scales[i + 2]];
    ++parts[3][scales[i + 3]];
  }
  for (size_t scale = 0; scale < parts[0].size(); ++scale)
    parts[0][scale] += parts[1][scale] + parts[2][scale] + parts[3][scale];
  return parts[0];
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

bool IsException(uint8_t scale, uint8_t stream_scale) {
  return static_cast<unsigned>(stream_scale - scale) > 1;
}

struct PlannedStream {
  PlainStream plain;
  std::span<const uint8_t> scales;
  uint8_t scale = 0;
  size_t exceptions = 0;
};

size_t CountExceptions(std::span<const uint8_t> scales, uint8_t stream_scale) {
  size_t count = 0;
  for (const uint8_t scale : scales) count += IsException(scale, stream_scale);
  return count;
}

// A stream keeps to the expert's usual scale unless its own is far better, since the prefix codes
// fit best if a flag means the same everywhere.
PlannedStream PlanStream(const std::byte* values, std::span<const uint8_t> scales, uint8_t usual) {
  const size_t groups = scales.size();
  PlannedStream stream = {{values, groups}, scales, usual, CountExceptions(scales, usual)};
  if (stream.exceptions > groups / 8) {
    const uint8_t own = FindBestScale(CountScales(scales));
    const size_t exceptions = CountExceptions(scales, own);
    if (stream.exceptions == groups || stream.exceptions > exceptions + groups / 8)
      stream = {{values, groups}, scales, own, exceptions};
  }
  for (size_t first = 0; first < groups; first += 8) {
    unsigned flags = 0;
    for (size_t i = 8; i-- > 0;) flags = 2 * flags + (scales[first + i] < stream.scale);
    stream.plain.flags[first / 8] = flags;
  }
  return stream;
}

// A code's indexes, from the shortest code word to the longest.
std::vector<unsigned> ListIndexes(unsigned short_heads) {
  std::vector<unsigned> indexes(kTailedHead + 1);
  std::iota(indexes.begin(), indexes.end(), 0);
  for (unsigned head = short_heads; head < kTailedHead; ++head) indexes.push_back(8 + head);
  for (unsigned zeros = 0; zeros < short_heads; ++zeros) indexes.push_back(8 + zeros);
  return indexes;
}

unsigned CountBits(unsigned index, unsigned short_heads) {
  return HasTail(index, short_heads) ? 5 + index - 8 : index < short_heads ? 3 : 4;
}

struct FittedCode {
  PrefixCode code{};
  uint64_t bits = UINT64_MAX;  // Of all the values that were counted.
};

FittedCode FitCode(ValueCounts::value_type counts) {
  counts[0] += counts[8];
  std::array<uint8_t, 15> ranked = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15};
  std::ranges::sort(ranked, [&](uint8_t a, uint8_t b) {
    return counts[a] != counts[b] ? counts[a] > counts[b] : a < b;
  });
  FittedCode best;
  for (uint8_t short_heads = 1; short_heads <= kTailedHead; ++short_heads) {
    const std::vector<unsigned> indexes = ListIndexes(short_heads);
    PrefixCode code = {.short_heads = short_heads};
    uint64_t bits = 0;
    for (size_t rank = 0; rank < ranked.size(); ++rank) {
      code.values[indexes[rank]] = ranked[rank];
      bits += counts[ranked[rank]] * CountBits(indexes[rank], short_heads);
    }
    if (bits < best.bits) best = {code, bits};
  }
  return best;
}

// Writes over zeros, and returns the stream's size.
size_t WriteStream(const StreamCoder& coder, const PrefixCodes& codes, const PlannedStream& stream,
                   std::byte* out) {
  const size_t groups = stream.plain.groups;
  std::memcpy(out + FlagsOffset(groups), stream.plain.flags.data(), groups / 8);
  out[StreamScaleOffset(groups)] = std::byte{stream.scale};
  out[StreamScaleOffset(groups) + 1] = static_cast<std::byte>(stream.exceptions);
  const size_t bits_at = ExceptionsOffset(groups) + 2 * stream.exceptions;
  for (size_t group = 0, at = ExceptionsOffset(groups); at < bits_at; ++group) {
    if (!IsException(stream.scales[group], stream.scale)) continue;
    out[at++] = static_cast<std::byte>(group);
    out[at++] = std::byte{stream.scales[group]};
  }
  return RoundUp(bits_at + DivideUp(coder.encode(codes, stream.plain, out, out + bits_at), 8), 4);
}

}  // namespace

std::optional<EncodedExpert> EncodeExpert(std::span<const std::byte> plain, size_t most_bytes,
                                          const StreamCoder& coder) {
  const size_t groups = plain.size() / (kGroupValueBytes + 1);
  DELTAFIN_ASSERT(groups % kCodedGroupStep == 0 && plain.size() % (kGroupValueBytes + 1) == 0);
  const std::span scales(reinterpret_cast<const uint8_t*>(plain.last(groups).data()), groups);
  const ScaleCounts scale_counts = CountScales(scales);
  if (scale_counts[kNanScale] > 0) return {};
  const uint8_t usual = FindBestScale(scale_counts);

  std::vector<PlannedStream> streams(CountStreams(groups));
  ValueCounts counts{};
  size_t room = FirstStreamOffset(groups) + groups / 8 + kBitSlackBytes;
  for (size_t i = 0; i < streams.size(); ++i) {
    const size_t first = i * kStreamGroups;
    streams[i] = PlanStream(&plain[first * kGroupValueBytes],
                            scales.subspan(first, GroupsOfStream(groups, i)), usual);
    coder.count_values(streams[i].plain, counts);
    room += 2 + 2 * streams[i].exceptions + 4;  // The last is for its padding.
  }
  const std::array fitted = {FitCode(counts[0]), FitCode(counts[1])};
  const PrefixCodes codes = {fitted[0].code, fitted[1].code};
  room += (fitted[0].bits + fitted[1].bits) / 8;
  const size_t sign_bytes = DivideUp(counts[0][0] + counts[0][8] + counts[1][0] + counts[1][8], 8);

  EncodedExpert expert = {Bytes(room), Bytes(sign_bytes + kBitSlackBytes)};
  std::vector<uint32_t> directory;
  size_t bytes = FirstStreamOffset(groups);
  for (size_t zeros = 0; const PlannedStream& stream : streams) {
    directory.push_back(bytes);
    bytes += WriteStream(coder, codes, stream, &expert.coded[bytes]);
    if (bytes > std::min<size_t>(most_bytes, UINT32_MAX)) return {};
    zeros = coder.write_signs(stream.plain, expert.zero_signs.data(), zeros);
  }
  directory.push_back(bytes);
  std::memcpy(expert.coded.data(), &codes, sizeof codes);
  std::memcpy(&expert.coded[sizeof codes], directory.data(), directory.size() * sizeof(uint32_t));
  expert.coded.resize(bytes);
  expert.zero_signs.resize(sign_bytes);
  return expert;
}

}  // namespace deltafin
