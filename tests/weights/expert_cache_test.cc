#include "weights/expert_cache.h"

#include <gtest/gtest.h>

#include "base/sizes.h"
#include "weights/heat.h"

namespace deltafin {
namespace {

constexpr size_t kSlotBytes = 64 * kKiB;

class Caching : public testing::Test {
 protected:
  bool Offer(size_t expert, double heat) {
    return cache.Offer(expert, heat, cache.TakeTransitSlot());
  }
  bool Keeps(size_t expert) { return cache.Pin(expert) != nullptr; }

  // Room for the one in transit, and two more.
  MemoryPool pool{"--ram", 3 * kSlotBytes, MakePageAllocator()};
  size_t allowance_bytes = SIZE_MAX;
  ExpertCache cache{pool, kSlotBytes, 1, allowance_bytes};
};

TEST_F(Caching, AFullCacheAdmitsOnlyWhatIsHotterThanItsColdest) {
  EXPECT_TRUE(Offer(1, 5));
  EXPECT_TRUE(Offer(2, 3));
  EXPECT_FALSE(Offer(3, 2));
  EXPECT_TRUE(Offer(4, 4));
  EXPECT_TRUE(Keeps(1) && Keeps(4));
  EXPECT_FALSE(Keeps(2) || Keeps(3));
}

TEST_F(Caching, APinnedExpertStaysHoweverCold) {
  Offer(1, 0);
  Offer(2, 1);
  ASSERT_TRUE(Keeps(1));
  Offer(3, 9);
  cache.Vacate(3 * kSlotBytes);
  EXPECT_TRUE(Keeps(1));
  EXPECT_EQ(cache.HeldBytes(), kSlotBytes);
}

TEST_F(Caching, TheAllowanceCapsItAndComesBack) {
  allowance_bytes = kSlotBytes;
  Offer(1, 1);
  Offer(2, 2);
  EXPECT_EQ(cache.HeldBytes(), kSlotBytes);
  cache.Vacate(2 * kSlotBytes);
  EXPECT_EQ(allowance_bytes, kSlotBytes);
}

TEST(Heat, TwoUsesEqualOneThatIsAHalfLifeNewer) {
  Heat heat(3);
  for (const size_t start : {0, 10'000'000}) {
    heat.RecordUse(0, start);
    heat.RecordUse(0, start);
    heat.RecordUse(1, start + 4);
    heat.RecordUse(2, start + 3);
    EXPECT_DOUBLE_EQ(heat.Score(0), heat.Score(1));
    EXPECT_LT(heat.Score(2), heat.Score(0));
  }
}

}  // namespace
}  // namespace deltafin
