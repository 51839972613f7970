#include "hub/http/retry.h"

#include <gtest/gtest.h>

namespace deltafin::hub {
namespace {

std::vector<double> WaitsUntilItGivesUp(double max_outage_s, const RetryableError& failure) {
  Backoff backoff(max_outage_s);
  std::vector<double> waits;
  while (waits.size() < 100) {
    const std::optional<double> wait_s = backoff.After(failure);
    if (!wait_s) break;
    waits.push_back(*wait_s);
  }
  return waits;
}

TEST(Backoff, DoublesAndGivesUp) {
  EXPECT_EQ(WaitsUntilItGivesUp(0, {}), (std::vector{0.25, 0.5, 1.0, 2.0, 4.0}));
}

TEST(Backoff, PatienceOutlastsAnOutageButNoRefusal) {
  const std::vector<double> waits = WaitsUntilItGivesUp(3600, {});
  EXPECT_EQ(waits.size(), 100);
  EXPECT_EQ(waits.back(), 30);
  EXPECT_EQ(WaitsUntilItGivesUp(3600, {RetryableError::Kind::kRefusal}).size(), 5);
}

TEST(Backoff, ProgressStartsItAnew) {
  Backoff backoff(0);
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(backoff.After({}), 0.25);
    EXPECT_EQ(backoff.After({}), 0.5);
    EXPECT_EQ(backoff.After({.made_progress = true}), 0);
  }
}

TEST(Backoff, ExpiriesDoNotUseUpTheTries) {
  Backoff backoff(0);
  for (int round = 0; round < 5; ++round) {
    EXPECT_TRUE(backoff.After({RetryableError::Kind::kExpiry}));
    EXPECT_TRUE(backoff.After({}));
  }
}

TEST(Backoff, ARateLimitIsWaitedOut) {
  EXPECT_EQ(WaitsUntilItGivesUp(0, {.kind = RetryableError::Kind::kRateLimit, .wait_s = 56}),
            std::vector(12, 56.0));
}

TEST(ReadWaitSeconds, TheResetTimeCountsOnlyWhenNoRequestIsLeft) {
  const auto wait_s = [](const char* limit, const char* after) {
    return ReadWaitSeconds({429, {{"ratelimit", limit}, {"retry-after", after}}});
  };
  EXPECT_EQ(wait_s(R"("resolvers";r=0;t=55)", "7"), 56);
  EXPECT_EQ(wait_s(R"("api"; r=0; t=3)", ""), 4);
  EXPECT_EQ(wait_s(R"("resolvers";r=10;t=55)", "7"), 7);
  EXPECT_EQ(wait_s("", "Wed, 21 Oct 2015 07:28:00 GMT"), 0);
  EXPECT_EQ(wait_s("", "1e99"), 3600);
  EXPECT_EQ(wait_s("nonsense", "soon"), std::nullopt);
}

}  // namespace
}  // namespace deltafin::hub
