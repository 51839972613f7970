#include "tensor/scale_packing.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"
#include "support/errors.h"

namespace deltafin {
namespace {

using ByteList = std::vector<std::byte>;

ByteList UnpackedScales(const ByteList& packed, size_t count) {
  ByteList scales(count, std::byte{0xA5});
  UnpackScales(packed, scales);
  return scales;
}

// Rows of 112 scales that each span three values, and a share of random bytes.
ByteList DrawScales(RandomStream& random, size_t count, double wild_share) {
  ByteList scales(count);
  uint64_t level = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % 112 == 0) level = random.NextBits();
    const bool wild = random.NextUniform() < wild_share;
    scales[i] = static_cast<std::byte>(level + random.NextBits() % (wild ? 256 : 3));
  }
  return scales;
}

TEST(ScalePacking, FollowsTheDocumentedLayout) {
  ByteList scales(33, std::byte{120});
  scales[1] = std::byte{121};
  scales[25] = std::byte{123};
  scales[7] = std::byte{9};
  scales[32] = std::byte{255};
  const uint8_t expected[] = {1,   1,   0,    0,   0,                        //
                              120, 0,   0xC1, 0,   0,   0,   0,   0,   0,    //
                              252, 255, 255,  255, 255, 255, 255, 255, 255,  //
                              7,   0,   9};
  EXPECT_TRUE(std::ranges::equal(PackScales(scales), std::as_bytes(std::span(expected))));
}

TEST(ScalePacking, AnyBytesSurviveAndHardlyGrow) {
  constexpr double kWildShares[] = {0, 0.002, 0.1, 0.25, 1};
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    RandomStream random(seed, 0);
    const size_t count = seed < 200 ? seed / 2 : random.NextBits() % 3000;
    const ByteList scales = DrawScales(random, count, kWildShares[seed % std::size(kWildShares)]);
    const ByteList packed = PackScales(scales);
    ASSERT_LE(packed.size(), count + kMostScaleGrowthBytes) << "seed " << seed;
    ASSERT_EQ(UnpackedScales(packed, count), scales) << "seed " << seed;
  }
}

TEST(ScalePacking, EscapesMayBeFarApart) {
  ByteList scales(400'000, std::byte{121});
  for (const size_t position : {0, 65'535, 131'071, 399'999}) scales[position] = std::byte{255};
  EXPECT_EQ(UnpackedScales(PackScales(scales), scales.size()), scales);
}

TEST(ScalePacking, RowsAtUnrelatedLevelsStillHalve) {
  RandomStream random(1, 0);
  const ByteList scales = DrawScales(random, 112 * 1000, 0);
  EXPECT_LT(PackScales(scales).size(), scales.size() * 0.51);
}

TEST(ScalePacking, MalformedInputIsAnError) {
  ByteList scales(100, std::byte{121});
  scales[99] = std::byte{3};
  scales[50] = std::byte{3};
  const ByteList good = PackScales(scales);
  const auto fails = [&](const ByteList& packed, std::string_view fault) {
    return FailsWith(ErrorKind::kCorrupt, {fault, "doctor"}, [&] { UnpackedScales(packed, 100); });
  };
  const auto with = [&](size_t at, uint8_t byte) {
    ByteList packed = good;
    packed[at] = std::byte{byte};
    return packed;
  };
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_TRUE(fails({good.begin(), good.begin() + size}, size < 5 ? "header" : "length"));
  }
  EXPECT_TRUE(fails(with(0, 0), "header"));
  EXPECT_TRUE(fails(with(0, 2), "header"));
  EXPECT_TRUE(fails(with(4, 255), "length"));
  EXPECT_TRUE(fails(with(5, 253), "base"));
  EXPECT_TRUE(fails(with(good.size() - 3, 100), "beyond"));
}

}  // namespace
}  // namespace deltafin
