#include "weights/pressure/pressure_policy.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/sizes.h"

namespace deltafin {
namespace {

// A Linux machine, on which weights fill a default budget beside other programs.
class Machine {
 public:
  static constexpr size_t kFixedBytes = 100 * kMiB;

  explicit Machine(size_t bytes)
      : bytes_(bytes),
        budget_bytes_(bytes - DefaultMarginBytes(bytes)),
        weight_bytes_(most_bytes()) {}

  // `others_bytes` gives what other programs want, at each second. An idle engine reads no weights.
  template <typename Others>
  void Run(int seconds, const Others& others_bytes, bool is_idle = false) {
    for (int second = 0; second < seconds; ++second, ++now_s_) {
      const size_t taken_bytes = kFixedBytes + weight_bytes_ + others_bytes(second);
      const MemoryPressure pressure =
          PressureOfAvailable(bytes_ - std::min(bytes_, taken_bytes), budget_bytes_);
      shortages_ += pressure.shortage_bytes > 0 ? 1 : 0;
      policy_.Update(
          now_s_, pressure,
          {budget_bytes_, weight_bytes_, allowed_bytes() - weight_bytes_, withheld_bytes()});
      weight_bytes_ = is_idle ? std::min(weight_bytes_, allowed_bytes()) : allowed_bytes();
    }
  }
  void Run(int seconds, size_t others_bytes, bool is_idle = false) {
    Run(seconds, [&](int /*second*/) { return others_bytes; }, is_idle);
  }

  size_t most_bytes() const { return budget_bytes_ - kFixedBytes; }
  size_t weight_bytes() const { return weight_bytes_; }
  size_t withheld_bytes() const { return policy_.wanted_bytes(); }
  int shortages() const { return shortages_; }

 private:
  size_t allowed_bytes() const { return most_bytes() - withheld_bytes(); }

  size_t bytes_;
  size_t budget_bytes_;
  size_t weight_bytes_;
  PressurePolicy policy_;
  double now_s_ = 0;
  int shortages_ = 0;
};

constexpr int kHourS = 3600;
constexpr size_t kNothing = 0;

TEST(PressurePolicy, AFullDefaultBudgetIsNoShortageAndIsAllTakenAgainAfterOne) {
  for (const size_t gib : {1, 8, 24, 128, 2048}) {
    SCOPED_TRACE(gib);
    Machine machine(gib * kGiB);
    machine.Run(10, kNothing);
    EXPECT_EQ(machine.shortages(), 0);
    machine.Run(300, gib * kGiB / 2);
    EXPECT_LT(machine.weight_bytes(), gib * kGiB / 2);
    machine.Run(300, kNothing);
    EXPECT_EQ(machine.weight_bytes(), machine.most_bytes());
  }
}

TEST(PressurePolicy, GivesWayWithinSecondsAndThenSettlesBesideAProgramThatStays) {
  Machine machine(128 * kGiB);
  machine.Run(8, 30 * kGiB);
  EXPECT_LT(machine.weight_bytes(), 98 * kGiB);
  EXPECT_GT(machine.weight_bytes(), 88 * kGiB);
  const int shortages = machine.shortages();
  machine.Run(kHourS, 30 * kGiB);
  EXPECT_EQ(machine.shortages(), shortages);
  EXPECT_GT(machine.weight_bytes(), 96 * kGiB);
}

TEST(PressurePolicy, TakesTheMemoryAgainOnlyAfterAWaitAndInSteps) {
  Machine machine(128 * kGiB);
  machine.Run(8, 30 * kGiB);
  const size_t least_bytes = machine.weight_bytes();
  machine.Run(50, kNothing);
  EXPECT_EQ(machine.weight_bytes(), least_bytes);
  machine.Run(12, kNothing);
  EXPECT_GT(machine.weight_bytes(), least_bytes);
  EXPECT_LE(machine.weight_bytes(), least_bytes + 8 * kGiB);
}

TEST(PressurePolicy, AnIdleEngineIsPromisedNoMoreThanTheSystemHasRoomFor) {
  Machine machine(128 * kGiB);
  machine.Run(8, 30 * kGiB, /*is_idle=*/true);
  const int shortages = machine.shortages();
  machine.Run(kHourS, 20 * kGiB, /*is_idle=*/true);
  machine.Run(10, 20 * kGiB);
  EXPECT_EQ(machine.shortages(), shortages);
  EXPECT_GT(machine.weight_bytes(), 105 * kGiB);
}

TEST(PressurePolicy, AProgramThatComesAndGoesSoonFindsItsRoomKept) {
  Machine machine(128 * kGiB);
  const auto every_five_minutes = [](int second) { return second % 300 < 30 ? 10 * kGiB : 0; };
  machine.Run(kHourS, every_five_minutes);
  const int shortages = machine.shortages();
  machine.Run(kHourS, every_five_minutes);
  EXPECT_LT(machine.shortages() - shortages, shortages / 2);
}

TEST(PressurePolicy, WithholdsNoMoreThanTheWeightsHadHoweverLongTheShortageLasts) {
  Machine machine(16 * kGiB);
  machine.Run(kHourS, 16 * kGiB);
  EXPECT_EQ(machine.withheld_bytes(), machine.most_bytes());
}

}  // namespace
}  // namespace deltafin
