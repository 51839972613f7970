#include "plan/network.h"

#include <gtest/gtest.h>

namespace deltafin::plan {
namespace {

constexpr LayerDemand kColdToken = {.experts = 896, .wanted = 16};

TEST(Network, TheBusiestOfDisjointSharesSetsThePace) {
  const LayerSpread spread = ExpectSpread({.hosts = 4}, kColdToken);
  EXPECT_NEAR(16 / spread.most_reads, 2.6, 0.06);
  EXPECT_NEAR(spread.other_share, 0.75, 0.02);
  EXPECT_NEAR(ExpectSpread({.hosts = 4}, {896, 896}).most_reads, 224, 1e-6);
}

TEST(Network, OverlapEvensItOut) {
  EXPECT_NEAR(ExpectSpread({.hosts = 4, .replicas = 4}, kColdToken).most_reads, 4, 1e-6);
  const double with_two_replicas = ExpectSpread({.hosts = 4, .replicas = 2}, kColdToken).most_reads;
  EXPECT_TRUE(with_two_replicas > 4 && with_two_replicas < 5.2) << with_two_replicas;
}

TEST(Network, AFirstHostWithNoCacheHoldsUpTheRest) {
  EXPECT_NEAR(ExpectSpread({.hosts = 4}, {896, 16, 0, 1}).most_reads, 4, 0.15);
  EXPECT_EQ(ExpectSpread({.hosts = 4}, {896, 16, 1, 1}).most_reads, 0);
}

}  // namespace
}  // namespace deltafin::plan
