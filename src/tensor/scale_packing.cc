#include "tensor/scale_packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

constexpr std::byte kRawForm{0};
constexpr std::byte kCodedForm{1};
constexpr size_t kHeaderBytes = 1 + sizeof(uint32_t);  // The form, and the number of escapes.

// A block is its base, and a word with 2 bits for each scale.
constexpr size_t kBlockScales = 32;
constexpr size_t kScaleBlockBytes = 1 + sizeof(uint64_t);
constexpr unsigned kScaleWindow = 4;
constexpr unsigned kHighestBase = 256 - kScaleWindow;
constexpr uint64_t kEachByte = 0x0101010101010101;

// An escape is its distance from the previous one in 16 bits, and the scale.
constexpr size_t kEscapeBytes = 3;
constexpr size_t kLongestGap = 0xFFFF;

using Block = std::array<uint8_t, kBlockScales>;

class EscapeList {
 public:
  explicit EscapeList(std::span<const std::byte> scales) : scales_(scales) {}

  // Positions must rise. A long gap is bridged by escapes that repeat what the codes say.
  void Add(size_t position) {
    do {
      const size_t gap = std::min(position - last_, kLongestGap);
      last_ += gap;
      bytes_.push_back(static_cast<std::byte>(gap));
      bytes_.push_back(static_cast<std::byte>(gap >> 8));
      bytes_.push_back(scales_[last_]);
    } while (last_ != position);
  }

  const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  std::span<const std::byte> scales_;
  std::vector<std::byte> bytes_;
  size_t last_ = 0;
};

// Some fullest window starts at one of the scales.
unsigned FullestScaleWindow(const Block& block) {
  unsigned best = 0;
  uint8_t most = 0;
  for (const uint8_t start : block) {
    const uint8_t base = std::min<uint8_t>(start, kHighestBase);
    uint8_t held = 0;
    for (const uint8_t scale : block)
      held += static_cast<uint8_t>(scale - base) < kScaleWindow ? 1 : 0;
    if (held > most) {
      most = held;
      best = base;
    }
  }
  return best;
}

// `block` holds `count` scales from position `first`, and then copies of the last of them.
void PackBlock(Block block, size_t first, size_t count, EscapeList& escapes, std::byte* out) {
  uint8_t least = 255;
  uint8_t greatest = 0;
  for (const uint8_t scale : block) {
    least = std::min(least, scale);
    greatest = std::max(greatest, scale);
  }
  unsigned base = std::min<unsigned>(least, kHighestBase);
  if (greatest >= base + kScaleWindow) {
    base = FullestScaleWindow(block);
    for (size_t i = 0; i < kBlockScales; ++i) {
      if (block[i] - base < kScaleWindow) continue;
      if (i < count) escapes.Add(first + i);
      block[i] = static_cast<uint8_t>(base);
    }
  }
  const auto words = std::bit_cast<std::array<uint64_t, 4>>(block);
  uint64_t codes = 0;
  for (size_t i = 0; i < words.size(); ++i) codes |= (words[i] - base * kEachByte) << (2 * i);
  out[0] = static_cast<std::byte>(base);
  std::memcpy(out + 1, &codes, sizeof codes);
}

[[noreturn]] void FailMalformed(const char* fault) {
  Fail(ErrorKind::kCorrupt,
       "an expert's packed scales {}; run `deltafin doctor --repair` on the store", fault);
}

inline void UnpackBlock(const std::byte* block, std::byte* scales) {
  const auto base = std::to_integer<uint64_t>(block[0]);
  if (base > kHighestBase) FailMalformed("have a base that is too high");
  uint64_t codes = 0;
  std::memcpy(&codes, block + 1, sizeof codes);
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    const uint64_t word = ((codes >> (2 * i)) & (3 * kEachByte)) + base * kEachByte;
    std::memcpy(scales + i * sizeof word, &word, sizeof word);
  }
}

void ApplyEscapes(std::span<const std::byte> escapes, std::span<std::byte> scales) {
  size_t position = 0;
  for (size_t at = 0; at < escapes.size(); at += kEscapeBytes) {
    uint16_t gap = 0;
    std::memcpy(&gap, &escapes[at], sizeof gap);
    position += gap;
    if (position >= scales.size()) FailMalformed("have an escape beyond their end");
    scales[position] = escapes[at + sizeof gap];
  }
}

size_t BytesBeforeEscapes(size_t scales) {
  return kHeaderBytes + DivideUp(scales, kBlockScales) * kScaleBlockBytes;
}

}  // namespace

std::vector<std::byte> PackScales(std::span<const std::byte> scales) {
  std::vector<std::byte> packed(BytesBeforeEscapes(scales.size()));
  EscapeList escapes(scales);
  for (size_t first = 0; first < scales.size(); first += kBlockScales) {
    const size_t count = std::min(kBlockScales, scales.size() - first);
    Block block;
    if (count == kBlockScales) {
      std::memcpy(block.data(), &scales[first], kBlockScales);
    } else {
      block.fill(std::to_integer<uint8_t>(scales.back()));
      std::memcpy(block.data(), &scales[first], count);
    }
    PackBlock(block, first, count, escapes, &packed[BytesBeforeEscapes(first)]);
  }

  if (packed.size() + escapes.bytes().size() > scales.size()) {
    packed.assign(1 + scales.size(), kRawForm);
    std::ranges::copy(scales, packed.begin() + 1);
    return packed;
  }
  packed[0] = kCodedForm;
  const auto count = static_cast<uint32_t>(escapes.bytes().size() / kEscapeBytes);
  std::memcpy(&packed[1], &count, sizeof count);
  packed.insert(packed.end(), escapes.bytes().begin(), escapes.bytes().end());
  return packed;
}

void UnpackScales(std::span<const std::byte> packed, std::span<std::byte> scales) {
  if (packed.size() == 1 + scales.size() && packed[0] == kRawForm) {
    std::ranges::copy(packed.subspan(1), scales.begin());
    return;
  }
  if (packed.size() < kHeaderBytes || packed[0] != kCodedForm) FailMalformed("have a bad header");
  uint32_t escapes = 0;
  std::memcpy(&escapes, &packed[1], sizeof escapes);
  const size_t escapes_at = BytesBeforeEscapes(scales.size());
  if (packed.size() != escapes_at + escapes * kEscapeBytes) FailMalformed("have the wrong length");

  const std::byte* block = packed.data() + kHeaderBytes;
  size_t first = 0;
  for (; first + kBlockScales <= scales.size(); first += kBlockScales, block += kScaleBlockBytes) {
    UnpackBlock(block, &scales[first]);
  }
  if (first < scales.size()) {
    std::array<std::byte, kBlockScales> last;
    UnpackBlock(block, last.data());
    std::memcpy(&scales[first], last.data(), scales.size() - first);
  }
  ApplyEscapes(packed.subspan(escapes_at), scales);
}

}  // namespace deltafin
