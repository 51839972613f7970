#include <algorithm>

#include "tensor/coding/stream_coder.h"

namespace deltafin {
namespace {

constexpr unsigned kNegativeZero = 8;

// What lies beyond the expert reads as ones, which end any tail.
unsigned ByteAt(const CodedExpert& expert, size_t offset) {
  return offset < expert.bytes ? std::to_integer<unsigned>(expert.data[offset]) : 0xFF;
}

unsigned BitAt(const CodedExpert& expert, size_t bit) {
  return ByteAt(expert, bit / 8) >> bit % 8 & 1;
}

void DecodeBitByBit(const CodedExpert& expert, size_t stream, std::byte* values,
                    std::byte* scales) {
  const size_t start = OffsetOfStream(expert, stream);
  const size_t groups = GroupsOfStream(expert.groups, stream);
  const auto flag_of = [&](size_t group) {
    return BitAt(expert, (start + FlagsOffset(groups)) * 8 + group);
  };
  const unsigned scale = ByteAt(expert, start + StreamScaleOffset(groups));
  for (size_t group = 0; group < groups; ++group)
    scales[group] = static_cast<std::byte>(scale - flag_of(group));
  size_t at = start + ExceptionsOffset(groups);
  for (unsigned left = ByteAt(expert, at - 1); left > 0; --left, at += 2) {
    if (const size_t group = ByteAt(expert, at); group < groups)
      scales[group] = static_cast<std::byte>(ByteAt(expert, at + 1));
  }

  const size_t weights = groups * kMxfp4Group;
  std::array<uint8_t, kStreamGroups * kMxfp4Group> indexes{};
  const auto code_at = [&](size_t group) { return flag_of(group) * sizeof(PrefixCode); };
  size_t next_bit = at * 8;
  for (size_t bit = 0; bit < weights; ++bit) {
    for (size_t i = 0; i < kHeadBits; ++i)
      indexes[bit] |= BitAt(expert, start * 8 + i * weights + bit) << i;
    const size_t short_heads_at = code_at(bit / kMxfp4Group) + offsetof(PrefixCode, short_heads);
    if (indexes[bit] >= ByteAt(expert, short_heads_at))
      indexes[bit] |= BitAt(expert, next_bit++) << 3;
  }
  for (size_t bit = 0; bit < weights; ++bit) {
    if (indexes[bit] != 8 + kTailedHead) continue;
    indexes[bit] = 8;
    while (BitAt(expert, next_bit++) == 0 && indexes[bit] < 15) ++indexes[bit];
  }
  for (size_t weight = 0; weight < weights; weight += 2) {
    const size_t group = weight / kMxfp4Group;
    const auto value = [&](size_t column) {
      return ByteAt(expert, code_at(group) + indexes[group * kMxfp4Group + HeadBitOf(column)]) & 15;
    };
    const size_t column = weight % kMxfp4Group;
    values[weight / 2] = static_cast<std::byte>(value(column) | value(column + 1) << 4);
  }
}

void DecodePlainly(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                   std::byte* scales) {
  for (size_t i = 0; i < count; ++i) {
    DecodeBitByBit(expert, first + i, values + i * kStreamGroups * kGroupValueBytes,
                   scales + i * kStreamGroups);
  }
}

unsigned ValueAt(const std::byte* values, size_t weight) {
  return std::to_integer<unsigned>(values[weight / 2] >> (weight % 2 * 4)) & 15;
}

unsigned FlagAt(const PlainStream& stream, size_t group) {
  return stream.flags[group / 8] >> group % 8 & 1;
}

void PutBit(std::byte* bits, size_t at, unsigned bit) {
  bits[at / 8] |= static_cast<std::byte>(bit << at % 8);
}

size_t SignZerosPlainly(const std::byte* signs, size_t at, size_t groups, std::byte* values) {
  for (size_t weight = 0; weight < groups * kMxfp4Group; ++weight) {
    if (ValueAt(values, weight) != 0) continue;
    PutBit(values, weight * 4 + 3, std::to_integer<unsigned>(signs[at / 8] >> at % 8) & 1);
    ++at;
  }
  return at;
}

void CountPlainly(const PlainStream& stream, ValueCounts& counts) {
  for (size_t weight = 0; weight < stream.groups * kMxfp4Group; ++weight)
    ++counts[FlagAt(stream, weight / kMxfp4Group)][ValueAt(stream.values, weight)];
}

size_t WriteSignsPlainly(const PlainStream& stream, std::byte* signs, size_t at) {
  for (size_t weight = 0; weight < stream.groups * kMxfp4Group; ++weight) {
    const unsigned value = ValueAt(stream.values, weight);
    if (value == 0 || value == kNegativeZero) PutBit(signs, at++, value == kNegativeZero);
  }
  return at;
}

size_t EncodePlainly(const PrefixCodes& codes, const PlainStream& stream, std::byte* heads,
                     std::byte* bits) {
  const size_t weights = stream.groups * kMxfp4Group;
  std::array<uint8_t, kStreamGroups * kMxfp4Group> indexes{};
  for (size_t weight = 0; weight < weights; ++weight) {
    const size_t group = weight / kMxfp4Group;
    indexes[group * kMxfp4Group + HeadBitOf(weight % kMxfp4Group)] =
        IndexOfValue(codes[FlagAt(stream, group)], ValueAt(stream.values, weight));
  }
  const auto short_heads = [&](size_t bit) {
    return codes[FlagAt(stream, bit / kMxfp4Group)].short_heads;
  };
  std::fill_n(heads, FlagsOffset(stream.groups), std::byte{0});
  size_t at = 0;
  for (size_t bit = 0; bit < weights; ++bit) {
    const unsigned head = HasTail(indexes[bit], short_heads(bit)) ? kTailedHead : indexes[bit] % 8;
    for (size_t i = 0; i < kHeadBits; ++i) PutBit(heads, i * weights + bit, head >> i & 1);
    if (head >= short_heads(bit)) PutBit(bits, at++, indexes[bit] >= 8);
  }
  for (size_t bit = 0; bit < weights; ++bit) {
    if (!HasTail(indexes[bit], short_heads(bit))) continue;
    at += indexes[bit] - 8;
    PutBit(bits, at++, 1);
  }
  return at;
}

}  // namespace

unsigned IndexOfValue(const PrefixCode& code, unsigned value) {
  return std::ranges::find(code.values, value == kNegativeZero ? 0 : value) - code.values.begin();
}

const StreamCoder& PlainCoder() {
  static constexpr StreamCoder kCoder = {.decode = DecodePlainly,
                                         .sign_zeros = SignZerosPlainly,
                                         .count_values = CountPlainly,
                                         .write_signs = WriteSignsPlainly,
                                         .encode = EncodePlainly};
  return kCoder;
}

}  // namespace deltafin
