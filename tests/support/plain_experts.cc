#include "support/plain_experts.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tensor/coding/coded_expert.h"

namespace deltafin {
namespace {

constexpr unsigned kUsualScale = 121;
// From the commonest value to the rarest.
constexpr uint8_t kRankedValues[] = {1, 0, 9, 2, 10, 4, 12, 3, 11, 5, 13, 6, 14, 7, 15};

// Each value is as likely as its code word would be in random bits.
unsigned DrawValue(RandomStream& random, unsigned short_heads) {
  const uint64_t bits = random.NextBits();
  unsigned rank = bits % 8;
  if (rank >= short_heads) rank = 2 * rank - short_heads + (bits >> 3 & 1);
  if (rank == 15 - short_heads) rank = std::min(14u, rank + std::countr_zero(bits >> 5 | 1 << 7));
  return kRankedValues[rank] == 0 ? bits >> 1 & 8 : kRankedValues[rank];
}

std::span<std::byte> StreamValues(Bytes& plain, size_t stream) {
  constexpr size_t kBytes = kStreamGroups * kGroupValueBytes;
  return std::span(plain).subspan(stream * kBytes, kBytes);
}

std::span<std::byte> StreamScales(Bytes& plain, size_t stream) {
  const size_t groups = plain.size() / (kGroupValueBytes + 1);
  return std::span(plain).last(groups).subspan(stream * kStreamGroups, kStreamGroups);
}

}  // namespace

Bytes DrawExpert(RandomStream& random, size_t groups, unsigned short_heads) {
  Bytes plain(groups * (kGroupValueBytes + 1));
  for (size_t group = 0; group < groups; ++group) {
    const uint64_t lot = random.NextBits() % 100;
    const unsigned lower = lot == 0 ? 2 : lot < 40 ? 1 : 0;
    plain[groups * kGroupValueBytes + group] = static_cast<std::byte>(kUsualScale - lower);
    const unsigned heads = lower == 0 ? short_heads : 8 - short_heads;
    for (std::byte& pair : std::span(plain).subspan(group * kGroupValueBytes, kGroupValueBytes)) {
      const unsigned low = DrawValue(random, heads);
      pair = static_cast<std::byte>(low | DrawValue(random, heads) << 4);
    }
  }
  return plain;
}

size_t ExpertCase::groups() const { return plain.size() / (kGroupValueBytes + 1); }

std::vector<ExpertCase> ListExpertCases() {
  RandomStream random(1, 0);
  std::vector<ExpertCase> cases;
  // The last streams have every size.
  for (unsigned heads = 1; heads <= kTailedHead; ++heads) {
    cases.push_back({fmt::format("{} short heads", heads),
                     DrawExpert(random, 2 * kStreamGroups + heads * kCodedGroupStep, heads)});
  }
  cases.push_back({"the fewest groups", DrawExpert(random, kCodedGroupStep, 4)});

  Bytes plain = DrawExpert(random, 3 * kStreamGroups, 4);
  for (size_t group = 0; std::byte& scale : StreamScales(plain, 1))
    scale = static_cast<std::byte>(group++ == 77 ? kUsualScale : random.NextBits() % 100);
  cases.push_back({"255 exceptions", plain});

  plain = DrawExpert(random, 6 * kStreamGroups, 3);
  for (size_t stream = 2; const unsigned highest : {1, 254, 30}) {
    for (std::byte& scale : StreamScales(plain, stream++))
      scale = static_cast<std::byte>(highest - random.NextBits() % 2);
  }
  std::ranges::fill(StreamScales(plain, 5), std::byte{0});
  cases.push_back({"streams with scales of their own", plain});

  // The values must stay rare in the whole expert. The last stream's tails end with the expert.
  plain = DrawExpert(random, 48 * kStreamGroups, 5);
  for (std::byte& pair : StreamValues(plain, 0))
    pair = static_cast<std::byte>(0x66 | (random.NextBits() & 0x99));
  std::ranges::fill(StreamValues(plain, 1), std::byte{0x11});
  std::ranges::fill(StreamValues(plain, 2), std::byte{0x88});
  std::ranges::fill(StreamValues(plain, 47), std::byte{0xFF});
  cases.push_back({"streams with all tails and with none", plain});

  plain = DrawExpert(random, 2 * kStreamGroups, 1);
  for (std::byte& byte : plain) byte = static_cast<std::byte>(random.NextBits() % 255);
  cases.push_back({"random bytes", plain});
  cases.push_back({"zeros", Bytes(plain.size())});
  return cases;
}

Bytes WithPositiveZeros(Bytes plain) {
  const size_t groups = plain.size() / (kGroupValueBytes + 1);
  for (std::byte& pair : std::span(plain).first(groups * kGroupValueBytes)) {
    for (const int shift : {0, 4}) {
      if ((pair >> shift & std::byte{7}) == std::byte{0}) pair &= ~(std::byte{8} << shift);
    }
  }
  return plain;
}

Bytes Damage(RandomStream& random, Bytes coded, size_t groups) {
  const auto below = [&](size_t end) { return static_cast<size_t>(random.NextBits() % end); };
  const auto scramble = [&](std::byte& byte) { byte = static_cast<std::byte>(random.NextBits()); };
  if (below(3) == 0) {
    const size_t least = LeastCodedBytes(groups);
    coded.resize(least + RoundDown(below(coded.size() - least + 1), 4));
  }
  const size_t header = FirstStreamOffset(groups);
  const std::span streams = std::span(coded).subspan(header);
  switch (below(7)) {
    case 0:
      std::ranges::for_each(coded, scramble);
      break;
    case 1:
      std::ranges::for_each(streams, scramble);
      break;
    case 2:  // Every weight has a tail.
      std::ranges::fill(streams, std::byte{0xFF});
      break;
    case 3:  // Tails do not end.
      std::ranges::fill(streams.subspan(below(streams.size())), std::byte{0});
      break;
    case 4: {  // A stream starts anywhere up to just beyond the end.
      const uint32_t offset = below(2) == 0 ? below(coded.size()) : coded.size() + 8 - below(64);
      std::memcpy(&coded[sizeof(PrefixCodes) + below(CountStreams(groups) + 1) * sizeof offset],
                  &offset, sizeof offset);
      break;
    }
    case 5:
      scramble(coded[below(2) * sizeof(PrefixCode) + offsetof(PrefixCode, short_heads)]);
      scramble(coded[below(header)]);
      break;
    default:
      for (int i = 0; i < 20; ++i) scramble(streams[below(streams.size())]);
  }
  return coded;
}

}  // namespace deltafin
