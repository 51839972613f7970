#include <fmt/format.h>

#include "cluster/test_job.h"
#include "compute/emulated/emulated_device.h"
#include "support/errors.h"
#include "support/scripted_pressure.h"

namespace deltafin::cluster {
namespace {

class JobTest : public testing::Test {
 protected:
  std::vector<float> Run(TestJob& job, size_t piece = 6) const {
    return RunInPieces(job.model(), tokens_, piece);
  }
  static uint64_t Total(TestJob& job, uint64_t ExpertCounts::* count) {
    uint64_t total = 0;
    for (const Cluster::RankStats& rank : job.Stats()) total += rank.counts.*count;
    return total;
  }

  const TestBackend cpu_ = CpuTestBackend();
  const std::vector<TokenId> tokens_ = RandomTokens(24, 5);
};

TEST_F(JobTest, AnExpertWithSeveralReplicasIsReadOnceAndThenFoundWhereItIsCached) {
  const std::unique_ptr<LoadedModel> alone = LoadTestModel(cpu_, GoldenPath("tiny-k3"));
  RunInPieces(*alone, tokens_, 12);
  TestJob job(cpu_, {{"1/1", "1/1", "1/1"}});
  Run(job, 12);
  EXPECT_EQ(Total(job, &ExpertCounts::uses), alone->weights().experts().counts().uses);
  // A host that has many of a layer's experts cached may leave some to an idle one.
  EXPECT_LT(Total(job, &ExpertCounts::reads), 1.5 * alone->weights().experts().counts().reads);
  EXPECT_GT(Total(job, &ExpertCounts::hits), 0);
}

TEST_F(JobTest, AnIdleRankGivesItsCacheBackUnderMemoryPressure) {
  ScriptedPressure system;
  TestJob job(EmulatedBackend(EmulatedMemory::kShared),
              {.shares = {"0/1", "1/1"}, .pressure = system.source()});
  const std::vector<float> expected = Run(job);
  const uint64_t hits = Total(job, &ExpertCounts::hits);
  ASSERT_GT(hits, 0);
  system.BeShortOf(kGiB);
  ASSERT_TRUE(Eventually([&] { return !system.is_short(); }));
  EXPECT_TRUE(SameBytes(Run(job), expected));
  EXPECT_EQ(Total(job, &ExpertCounts::hits), hits);
}

TEST_F(JobTest, OtherRanksReadAheadToo) {
  TestJob job(cpu_, {{"0/2", "1/2", "2/2"}, 0});
  Run(job, 1);
  EXPECT_EQ(job.Stats()[0].counts.reads, 0);
  EXPECT_GT(job.Stats()[2].counts.prefetches_used, 0);
}

TEST_F(JobTest, ARanksFailingDriveFailsThePassAndNotTheJob) {
  DiskFaults faults;
  TestJob job(cpu_, {.shares = {"1/3", "2/3", "3/3"}, .expert_cache_bytes = 0, .faults = &faults});
  const std::vector<float> expected = Run(job);
  faults.reads_until_failure = 5;
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"rank 2 on ", ".safetensors"}, [&] { Run(job); }));
  faults.reads_until_failure = DiskFaults::kNever;
  EXPECT_TRUE(SameBytes(Run(job), expected));
}

TEST_F(JobTest, ASilentRankIsNamed) {
  TestJob job(cpu_, {.shares = {"1/2", "2/2"}, .timeout_s = 3});
  Run(job);
  job.network().Unplug(1);
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_TRUE(FailsWith(ErrorKind::kNetwork, {"rank 1 on ", "is lost"}, [&] { Run(job); }));
  }
}

TEST_F(JobTest, ADamagedMessageIsNeverUsed) {
  TestJob job(cpu_, {.shares = {"1/2", "2/2"}, .timeout_s = 3});
  job.network().DamageNextFrom(1);
  EXPECT_TRUE(FailsWith(ErrorKind::kNetwork, {"from rank 1", "damaged"}, [&] { Run(job); }));
}

TEST_F(JobTest, AMissingShareIsNamed) {
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"share 2,6/6", "rank 1 on ", "has 4/6"},
                        [&] { TestJob(cpu_, {{"1/2", "4/6"}}); }));
}

TEST_F(JobTest, RanksOnEveryKindOfDeviceGiveTheBytesOfOneRank) {
  std::vector<TestBackend> kinds = {EmulatedBackend(EmulatedMemory::kOwn),
                                    EmulatedBackend(EmulatedMemory::kShared)};
  for (const std::string& target : CpuTargets()) {
    // The reference is slow, and the command line's tests give it a rank.
    if (target != "scalar") kinds.push_back(CpuTestBackend(target, target));
  }
  std::vector<std::string> shares;
  for (size_t part = 1; part <= kinds.size(); ++part)
    shares.push_back(fmt::format("{}/{}", part, kinds.size()));
  const std::vector<float> expected =
      RunInPieces(*LoadTestModel(cpu_, GoldenPath("tiny-k3")), tokens_, tokens_.size());
  for (size_t turn = 0; turn < kinds.size(); ++turn) {
    SCOPED_TRACE("rank 0 on " + kinds[0].name);
    TestJob job(kinds[0], {.shares = shares, .others = {kinds.begin() + 1, kinds.end()}});
    EXPECT_TRUE(SameBytes(Run(job), expected));
    for (const Cluster::RankStats& rank : job.Stats()) EXPECT_GT(rank.counts.uses, 0);
    std::ranges::rotate(kinds, kinds.begin() + 1);
  }
}

TEST_F(JobTest, ARankOfAnotherVersionIsNamed) {
  Bytes earlier_protocol = Encode(Hello());
  earlier_protocol[0] = std::byte{2};
  for (const Bytes& hello : {earlier_protocol, Encode(Hello{kArithmeticVersion - 1})}) {
    MemoryNetwork network(2);
    std::future<void> other = std::async(std::launch::async, [&] {
      Link link(network.TransportOf(1), 600);
      link.Send(std::array<size_t, 1>{0}, hello);
      EXPECT_THROW(link.Receive(600), Error);  // Rank 0 leaves.
    });
    EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"rank 1 on ", "install one version"}, [&] {
      Link link(network.TransportOf(0), 600);
      Handshake(link, OpenModel(GoldenPath("tiny-k3")), {});
    }));
    other.get();
  }
}

TEST(Messages, OfAnotherVersionOrCutShortAreRefused) {
  const Bytes whole = Encode(LayerRequest{3, {1, 2, 3}, {{7, 8, 9}}, {5}});
  EXPECT_EQ(std::get<LayerRequest>(Decode(whole)).runs[0].rows, 9);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"version"},
                          [&] { Decode({whole.begin(), whole.begin() + size}); }));
  }
  Bytes later = whole;
  later[0] ^= std::byte{0x40};
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"version"}, [&] { Decode(later); }));
}

}  // namespace
}  // namespace deltafin::cluster
