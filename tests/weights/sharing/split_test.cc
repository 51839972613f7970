#include "weights/sharing/split.h"

#include <gtest/gtest.h>

namespace deltafin {
namespace {

Cost CostOf(double megabytes, double link_gb_s, double cpu_gb_s) {
  return {megabytes / link_gb_s, megabytes / cpu_gb_s};
}

// A layer of K3, with that much of its exposed spine in RAM.
RamWork Layer(double exposed_megabytes, double link_gb_s, double cpu_gb_s) {
  return {CostOf(exposed_megabytes, link_gb_s, cpu_gb_s), CostOf(237, link_gb_s, cpu_gb_s),
          CostOf(280, link_gb_s, cpu_gb_s)};
}

TEST(Split, ALinkThatTheExposedSpineFillsGetsNothingElse) {
  const LinkShares shares = Balance(Layer(420, 25, 100));
  EXPECT_EQ(shares.overlapped, 0);
  EXPECT_EQ(shares.experts, 0);
}

TEST(Split, ALinkWithTimeToSpareEndsWithTheCpu) {
  for (const RamWork& work : {Layer(150, 50, 100), Layer(0, 50, 100), Layer(420, 50, 10)}) {
    const auto [overlapped, experts] = Balance(work);
    EXPECT_NEAR(
        work.exposed.link_s + overlapped * work.overlapped.link_s + experts * work.experts.link_s,
        (1 - overlapped) * work.overlapped.cpu_s + (1 - experts) * work.experts.cpu_s, 1e-9);
    EXPECT_TRUE(experts == 0 || overlapped == 1) << "the spine goes first";
  }
}

// The same with coded experts, which take the CPU twice as long, and drives of that rate.
RamWork CodedLayer(double exposed_megabytes, double link_gb_s, double drive_gb_s) {
  RamWork work = Layer(exposed_megabytes, link_gb_s, 100);
  work.experts = CostOf(242, link_gb_s, 45);
  work.read_s = 136 / drive_gb_s;
  return work;
}

TEST(Split, CodedExpertsGoBeforeTheSpineWhereTheCpuSetsThePace) {
  const RamWork work = CodedLayer(420, 25, 30);
  const auto [overlapped, experts] = Balance(work);
  EXPECT_EQ(overlapped, 0);
  EXPECT_NEAR(experts * work.experts.link_s,
              work.overlapped.cpu_s + (1 - experts) * work.experts.cpu_s, 1e-9);
}

TEST(Split, TheExposedSpineStaysFirstWhereTheDrivesHideTheCpu) {
  const LinkShares shares = Balance(CodedLayer(420, 25, 8.5));
  EXPECT_EQ(shares.overlapped, 0);
  EXPECT_EQ(shares.experts, 0);
}

TEST(Split, ALinkTakesAllThatTheDrivesLeaveItTimeFor) {
  const RamWork work = CodedLayer(0, 50, 17);
  const auto [overlapped, experts] = Balance(work);
  EXPECT_EQ(experts, 1);
  EXPECT_NEAR(work.experts.link_s + overlapped * work.overlapped.link_s, work.read_s, 1e-9);
  EXPECT_EQ(Balance(CodedLayer(0, 50, 5)).overlapped, 1);
}

TEST(Split, TheCpuTakesWhatItCanDoBeforeTheLinkEnds) {
  EXPECT_DOUBLE_EQ(CpuShareOf({.link_s = 3, .cpu_s = 1}, 0), 0.75);
  EXPECT_DOUBLE_EQ(CpuShareOf({.link_s = 3, .cpu_s = 1}, 1), 0.5);
  EXPECT_EQ(CpuShareOf({.link_s = 3, .cpu_s = 1}, 4), 0);
  EXPECT_EQ(CpuShareOf({.link_s = 3, .cpu_s = 1}, -2), 1);
  EXPECT_EQ(CpuShareOf({}, 0), 0);
}

}  // namespace
}  // namespace deltafin
