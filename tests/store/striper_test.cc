#include "store/striper.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "io/disk/disk.h"

namespace deltafin::store {
namespace {

constexpr size_t kExpertBytes = 16'800'123;

std::vector<double> BytesByDrive(const std::vector<Stripe>& stripes, size_t drives) {
  std::vector<double> bytes(drives);
  for (const Stripe& stripe : stripes) {
    for (const io::FilePosition& place : stripe.places) bytes[place.file] += stripe.bytes;
  }
  return bytes;
}

TEST(Striper, SharesEveryExpertByRate) {
  const std::vector<double> rates = {13.6, 7.1, 7.1, 5.7};
  Striper striper(rates, 0);
  for (int expert = 0; expert < 100; ++expert) {
    const auto bytes = BytesByDrive(striper.Place(kExpertBytes, kLargestStripeBytes), 4);
    for (size_t drive = 0; drive < 4; ++drive) {
      ASSERT_NEAR(bytes[drive], kExpertBytes * rates[drive] / 33.5, 3 * io::kBlockBytes);
    }
  }
}

TEST(Striper, SharesPayloadsOfOneBlockOverTime) {
  Striper striper({3, 0, 1}, 0);
  for (int i = 0; i < 400; ++i) striper.Place(100, kLargestStripeBytes);
  EXPECT_EQ(striper.file_bytes(0), 300 * io::kBlockBytes);
  EXPECT_EQ(striper.file_bytes(1), 0);
  EXPECT_EQ(striper.file_bytes(2), 100 * io::kBlockBytes);
}

TEST(Striper, SharesCodedExpertsByRateWithoutTheirSigns) {
  for (const size_t coded_bytes : {size_t{100}, size_t{15'150'124}}) {
    Striper striper({1, 1}, 0);
    std::vector<double> total(2);
    for (int expert = 0; expert < 100; ++expert) {
      Item item = {.form = Item::Form::kCoded, .coded_bytes = coded_bytes};
      item.stripes = striper.PlaceItem(item, item.signs_offset() + coded_bytes / 30);
      const auto read = item.weight_stripes();
      const auto bytes = BytesByDrive({read.begin(), read.end()}, 2);
      ASSERT_EQ(bytes[0] + bytes[1], item.signs_offset());
      ASSERT_NEAR(bytes[0], bytes[1], io::kBlockBytes);
      for (size_t drive = 0; drive < 2; ++drive) total[drive] += bytes[drive];
    }
    EXPECT_EQ(total[0], total[1]);
  }
}

TEST(Striper, PutsTheCopiedPartOnEveryDrive) {
  const auto bytes = BytesByDrive(Striper({3, 1}, 0.2).Place(kExpertBytes, kLargestStripeBytes), 2);
  EXPECT_NEAR(bytes[0], kExpertBytes * (0.2 + 0.6), 3 * io::kBlockBytes);
  EXPECT_NEAR(bytes[1], kExpertBytes * (0.2 + 0.2), 3 * io::kBlockBytes);
  EXPECT_EQ(BytesByDrive(Striper({0, 0}, 1).Place(kExpertBytes, kLargestStripeBytes), 2),
            std::vector<double>(2, kExpertBytes));
}

TEST(Striper, FillsEachFileWithoutGapOrOverlap) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random(seed, 0);
    std::vector<double> shares(1 + random.NextBits() % 5);
    for (double& share : shares) share = random.NextBits() % 10;
    Striper striper(shares, random.NextBits() % 5 / 4.0);
    std::vector<uint64_t> ends(shares.size());
    for (int i = 0; i < 40; ++i) {
      const size_t bytes = 1 + random.NextBits() % (size_t{1} << random.NextBits() % 25);
      const Item item = {.source = {{0, 0, bytes}},
                         .state = Item::State::kVerified,
                         .stripes = striper.Place(bytes, kLargestStripeBytes)};
      ASSERT_TRUE(item.IsConsistent());
      for (const Stripe& stripe : item.stripes) {
        for (const io::FilePosition& place : stripe.places) {
          ASSERT_EQ(place.offset, ends[place.file]);
          ends[place.file] +=
              (stripe.bytes + io::kBlockBytes - 1) / io::kBlockBytes * io::kBlockBytes;
        }
      }
    }
  }
}

}  // namespace
}  // namespace deltafin::store
