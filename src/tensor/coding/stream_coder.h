#pragma once

// The work on each weight that coding an expert takes, for each instruction set.

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>

#include "tensor/coding/coded_expert.h"

namespace deltafin {

// How often each E2M1 code occurs: in groups without a flag, and in those with one.
using ValueCounts = std::array<std::array<uint64_t, 16>, 2>;

// One stream's groups in the plain form.
struct PlainStream {
  const std::byte* values = nullptr;
  size_t groups = 0;
  std::array<uint8_t, kStreamGroups / 8 + 8> flags{};  // A bit for each group, and then padding.
};

// A run of bits may be read or written this far beyond its end.
inline constexpr size_t kBitSlackBytes = 16;

// All coders give the same results, except where they decode malformed bytes.
struct StreamCoder {
  std::string_view target;  // Its name among the CPU's targets. The plain coder has none.
  std::string_view method;  // The instructions that it uses, if its target has several coders.

  // As DecodeStreams.
  void (*decode)(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                 std::byte* scales) = nullptr;
  // Gives a stream's positive zeros the signs from bit `at` on, and returns the bit after those.
  size_t (*sign_zeros)(const std::byte* signs, size_t at, size_t groups,
                       std::byte* values) = nullptr;

  void (*count_values)(const PlainStream& stream, ValueCounts& counts) = nullptr;
  // Writes the signs of the zeros from bit `at` on, over zeros, and returns the bit after those.
  size_t (*write_signs)(const PlainStream& stream, std::byte* signs, size_t at) = nullptr;
  // Writes the planes of heads, and over zeros the fourth bits and the tails. Returns how many bits
  // those two take.
  size_t (*encode)(const PrefixCodes& codes, const PlainStream& stream, std::byte* heads,
                   std::byte* bits) = nullptr;
};

// It goes a bit at a time, and is the twin against which the others are tested.
const StreamCoder& PlainCoder();
// The coders that this machine can run, fastest first. The last is the plain one.
std::span<const StreamCoder> RunnableCoders();

inline size_t OffsetOfStream(const CodedExpert& expert, size_t stream) {
  uint32_t offset = 0;
  std::memcpy(&offset, expert.data + sizeof(PrefixCodes) + stream * sizeof offset, sizeof offset);
  return offset;
}

constexpr size_t GroupsOfStream(size_t expert_groups, size_t stream) {
  return std::min(kStreamGroups, expert_groups - stream * kStreamGroups);
}

// The value's index, in which a negative zero is a zero.
unsigned IndexOfValue(const PrefixCode& code, unsigned value);
inline bool HasTail(unsigned index, unsigned short_heads) {
  return index >= 8 && index - 8 < short_heads;
}

}  // namespace deltafin
