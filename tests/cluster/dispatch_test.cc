#include "cluster/dispatch.h"

#include <gtest/gtest.h>

namespace deltafin::cluster {
namespace {

constexpr HostCosts kCosts = {.read_s = 1, .work_s = 0.01};

std::vector<size_t> CountEach(std::span<const ExpertTask> tasks,
                              const std::vector<HostCosts>& costs) {
  std::vector<size_t> counts(costs.size());
  for (const size_t host : Dispatch(tasks, costs)) ++counts[host];
  return counts;
}

TEST(Dispatch, SpreadsByTheHostsSpeeds) {
  const std::vector<ExpertTask> tasks(12, {.replicas = {{0}, {1}, {2}}});
  EXPECT_EQ(CountEach(tasks, {kCosts, kCosts, kCosts}), (std::vector<size_t>{4, 4, 4}));
  EXPECT_EQ(CountEach(tasks, {kCosts, {0.5, 0.005}, kCosts}), (std::vector<size_t>{3, 6, 3}));
}

TEST(Dispatch, LeavesABusyHostWhatOnlyItHolds) {
  std::vector<ExpertTask> tasks(3, {.replicas = {{0}, {1}}});
  tasks.insert(tasks.end(), 3, {.replicas = {{0}}});
  EXPECT_EQ(Dispatch(tasks, std::vector{kCosts, kCosts}), (std::vector<size_t>{1, 1, 1, 0, 0, 0}));
}

TEST(Dispatch, PrefersWhereAnExpertIsCachedOrArriving) {
  std::vector<ExpertTask> tasks(4, {.replicas = {{1}}});
  tasks.push_back({.replicas = {{0}, {1, Readiness::kInMemory}}});
  tasks.push_back({.replicas = {{0}, {1, Readiness::kArriving}}});
  EXPECT_EQ(CountEach(tasks, {kCosts, kCosts}), (std::vector<size_t>{0, 6}));
}

TEST(CostTracker, LearnsThatAHostIsSlowAndForgetsItWhileItRests) {
  CostTracker tracker(2);
  const auto ratio_after = [&](TimedWork second) {
    for (int layer = 0; layer < 1000; ++layer) {
      tracker.Learn(0, {.reading = {4, 0.02}});
      tracker.Learn(1, {.reading = second});
    }
    return tracker.Costs()[1].read_s / tracker.Costs()[0].read_s;
  };
  EXPECT_NEAR(ratio_after({2, 0.03}), 3, 0.1);
  EXPECT_NEAR(ratio_after({}), 1, 0.1);
}

}  // namespace
}  // namespace deltafin::cluster
