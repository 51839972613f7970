#include "weights/sharing/rate.h"

#include <gtest/gtest.h>

namespace deltafin {
namespace {

TEST(FadingRate, FollowsALastingChangeButHardlyAPause) {
  FadingRate rate(20);
  for (int sample = 0; sample < 100; ++sample) rate.Add(100, 1);
  rate.Add(100, 3600);
  EXPECT_GT(rate.bytes_s(), 75);
  for (int sample = 0; sample < 200; ++sample) rate.Add(100, 50);
  EXPECT_NEAR(rate.bytes_s(), 2, 0.1);
}

TEST(FadingRate, WorkThatIsNoLongerTimedGetsAnotherChance) {
  FadingRate rate(20);
  rate.Add(1, 1000);
  rate.ForgetIfStale();
  EXPECT_EQ(rate.bytes_s(), 0.001);
  rate.ForgetIfStale();
  EXPECT_EQ(rate.bytes_s(), 20);

  rate.Add(100, 1);
  rate.ForgetIfStale();
  rate.ForgetIfStale();
  EXPECT_EQ(rate.bytes_s(), 100);
}

}  // namespace
}  // namespace deltafin
