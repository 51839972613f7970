#pragma once

// The entropy-coded form of an MXFP4 expert. docs/internals/formats.md has it in full.
//
// An expert is one run of groups of 32 weights: those of its three matrices, in order. Its *plain*
// form is the values of all groups, and then their scales. Its coded form is two prefix codes, a
// directory, and a stream for each kStreamGroups groups. A stream of n groups holds:
//
//   3 planes of n words  Bit i of each weight's 3-bit *head*. See HeadBitOf.
//   n flag bits          A flagged group takes the second prefix code, and a scale lower by 1.
//   2 bytes              The stream's scale, and its number of exceptions.
//   2 bytes each         An exception: a group, and the scale that it has instead.
//   bits                 A fourth bit for each head of at least its code's `short_heads`.
//   bits                 A *tail* for each weight with head 7 and a fourth bit of 1: r zeros, and
//   a 1. zeros                Up to a multiple of 4 bytes.
//
// Bits run from the lowest of each byte, and belong to weights in the order of the planes' bits. A
// weight's index into its code's `values` is head + 8 * fourth bit, or 8 + r if it has a tail.
//
// Each kind of bit lies with its like, so that a processor takes them 32 or 64 weights at a time.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/sizes.h"
#include "tensor/matrix.h"

namespace deltafin {

inline constexpr size_t kGroupValueBytes = kMxfp4Group / 2;
inline constexpr size_t kStreamGroups = 256;
// An expert's groups are a multiple of this, since its widths are multiples of kWidthStep.
inline constexpr size_t kCodedGroupStep = 32;
inline constexpr size_t kHeadBits = 3;
inline constexpr unsigned kTailedHead = 7;

// It has no negative zero. With s short heads, from 1 to 7, s values take 3 bits, s have tails, and
// the others take 4 bits.
struct PrefixCode {
  std::array<uint8_t, 15> values;  // E2M1 codes, by index.
  uint8_t short_heads;
};

using PrefixCodes = std::array<PrefixCode, 2>;
static_assert(sizeof(PrefixCodes) == 32);

// A column's bit in its group's word of each plane. In this order, shifts and masks alone turn four
// planes into the group's four words of values.
constexpr size_t HeadBitOf(size_t column) { return column % 8 * 4 + column / 8; }

// The directory follows the prefix codes. It has each stream's offset from the expert's start in 32
// bits, and last the expert's size.
constexpr size_t CountStreams(size_t groups) { return DivideUp(groups, kStreamGroups); }
constexpr size_t FirstStreamOffset(size_t groups) {
  return sizeof(PrefixCodes) + (CountStreams(groups) + 1) * sizeof(uint32_t);
}

// Offsets within a stream of so many groups.
constexpr size_t FlagsOffset(size_t groups) { return kHeadBits * groups * sizeof(uint32_t); }
constexpr size_t StreamScaleOffset(size_t groups) { return FlagsOffset(groups) + groups / 8; }
constexpr size_t ExceptionsOffset(size_t groups) { return StreamScaleOffset(groups) + 2; }

// A view of a coded expert, which may lie in any back end's memory.
struct CodedExpert {
  const std::byte* data = nullptr;
  size_t bytes = 0;
  size_t groups = 0;

  explicit operator bool() const { return data != nullptr; }
  size_t value_bytes() const { return groups * kGroupValueBytes; }
  size_t plain_bytes() const { return value_bytes() + groups; }
};

// The least size that an expert of so many groups can have. Decoders rely on nothing else.
constexpr size_t LeastCodedBytes(size_t groups) {
  return FirstStreamOffset(groups) + StreamScaleOffset(groups) + CountStreams(groups) * 4;
}

// The size that K3's experts usually code to, and that of their zeros' signs.
constexpr size_t TypicalCodedBytes(size_t groups) {
  return RoundUp(sizeof(PrefixCodes) + groups * 1468 / 100, 4);
}
constexpr size_t TypicalZeroSignBytes(size_t groups) { return groups * 46 / 100; }

}  // namespace deltafin
