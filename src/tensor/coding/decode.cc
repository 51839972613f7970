#include "tensor/coding/decode.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace deltafin {
namespace {

[[noreturn]] void FailOnCodedExpert(const char* fault) {
  Fail(ErrorKind::kCorrupt, "a coded expert {}; run `deltafin doctor --repair` on the store",
       fault);
}

// What lies beyond the expert reads as ones, which end any tail.
unsigned ByteAt(const CodedExpert& expert, size_t offset) {
  return offset < expert.bytes ? std::to_integer<unsigned>(expert.data[offset]) : 0xFF;
}

unsigned BitAt(const CodedExpert& expert, size_t bit) {
  return ByteAt(expert, bit / 8) >> bit % 8 & 1;
}

size_t OffsetOfStream(const CodedExpert& expert, size_t stream) {
  uint32_t offset = 0;
  std::memcpy(&offset, expert.data + sizeof(PrefixCodes) + stream * sizeof offset, sizeof offset);
  return offset;
}

size_t GroupsOfStream(const CodedExpert& expert, size_t stream) {
  return std::min(kStreamGroups, expert.groups - stream * kStreamGroups);
}

void DecodeStream(const CodedExpert& expert, size_t stream, std::byte* values, std::byte* scales) {
  const size_t start = OffsetOfStream(expert, stream);
  const size_t groups = GroupsOfStream(expert, stream);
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

}  // namespace

void CheckCodedExpert(const CodedExpert& expert) {
  if (expert.bytes < LeastCodedBytes(expert.groups)) FailOnCodedExpert("is too short");
  PrefixCodes codes;
  std::memcpy(&codes, expert.data, sizeof codes);
  for (const PrefixCode& code : codes) {
    if (code.short_heads < 1 || code.short_heads > kTailedHead ||
        std::ranges::max(code.values) > 15)
      FailOnCodedExpert("has a bad prefix code");
  }
  const size_t streams = CountStreams(expert.groups);
  bool is_sound = OffsetOfStream(expert, 0) == FirstStreamOffset(expert.groups) &&
                  OffsetOfStream(expert, streams) == expert.bytes;
  for (size_t stream = 0; stream < streams; ++stream) {
    const size_t end = OffsetOfStream(expert, stream + 1);
    is_sound &= end % 4 == 0 && end >= OffsetOfStream(expert, stream) +
                                           ExceptionsOffset(GroupsOfStream(expert, stream));
  }
  if (!is_sound) FailOnCodedExpert("has a bad directory");
}

void DecodeStreams(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                   std::byte* scales) {
  for (size_t i = 0; i < count; ++i) {
    DecodeStream(expert, first + i, values + i * kStreamGroups * kGroupValueBytes,
                 scales + i * kStreamGroups);
  }
}

void RestoreExpert(const CodedExpert& expert, std::span<const std::byte> zero_signs,
                   std::span<std::byte> plain) {
  DELTAFIN_ASSERT(plain.size() == expert.plain_bytes());
  CheckCodedExpert(expert);
  DecodeStreams(expert, 0, CountStreams(expert.groups), plain.data(), &plain[expert.value_bytes()]);
  size_t zeros = 0;
  for (std::byte& pair : plain.first(expert.value_bytes())) {
    for (const int shift : {0, 4}) {
      if ((pair >> shift & std::byte{15}) != std::byte{0}) continue;
      if (zeros / 8 == zero_signs.size()) FailOnCodedExpert("has too few signs for its zeros");
      pair |= (zero_signs[zeros / 8] >> zeros % 8 & std::byte{1}) << (shift + 3);
      ++zeros;
    }
  }
  if (DivideUp(zeros, 8) != zero_signs.size())
    FailOnCodedExpert("has too many signs for its zeros");
}

}  // namespace deltafin
