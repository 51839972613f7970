#include "plan/pass_time.h"

#include <gtest/gtest.h>

#include "open/nominal_catalog.h"
#include "support/files.h"
#include "weights/experts/hit_rate.h"
#include "weights/sharing/split.h"

namespace deltafin::plan {
namespace {

// A machine on which everything is instant and all of the spine is kept, until a test says not.
class PassTimeTest : public testing::Test {
 protected:
  PassTimeTest() {
    for (const TensorSpec& spec : ListSpine(config_)) {
      if (!spec.is_matrix || spec.id.role == Role::kEmbedding) continue;
      const MatrixShape shape = {Encoding::kBf16, spec.shape[0], spec.shape[1]};
      residency_.pieces.push_back({spec.id, shape, shape, 0});
      spine_bytes_ += shape.bytes();
    }
    residency_.tiers = {{.ring_bytes = kGiB, .staging_slots = 32}};
    SetProducts(0, 0);
  }

  void SetProducts(double spine_s, double expert_s) {
    speeds_.processors = {Taking(spine_s, expert_s)};
  }
  static ProcessorSpeeds Taking(double spine_s, double expert_s) {
    return {
        .products = {{Encoding::kBf16, {spine_s, 8 * spine_s, 64 * spine_s, 512 * spine_s}},
                     {Encoding::kMxfp4, {expert_s, 8 * expert_s, 64 * expert_s, 512 * expert_s}}}};
  }
  // Instant cards, whose links would each take a second for the spine, which lies in RAM. The first
  // holds all experts.
  void UseCards(size_t count) {
    residency_.tiers.resize(count + 1, residency_.tiers[0]);
    residency_.tiers[0].experts = config_.expert_count();
    speeds_.processors[0].upload_bytes_s = spine_bytes_;
    speeds_.processors.resize(count, speeds_.processors[0]);
    MoveSpine(count);
  }
  // A CPU that would take `seconds` for one row of the whole spine.
  void AddCpu(double seconds) {
    speeds_.processors.push_back(Taking(2 * seconds / spine_bytes_, 0));
  }
  void MoveSpine(std::optional<size_t> tier) {
    for (Residency::Placement& piece : residency_.pieces) piece.tier = tier;
  }
  PassTime Predict(const PassOutline& pass = {}) const {
    return PredictPass(catalog_, residency_, speeds_, pass);
  }

  const Catalog catalog_ = OpenNominalCatalog(GoldenPath("tiny-k3"));
  const ModelConfig& config_ = catalog_.config;
  const double token_expert_bytes_ =
      config_.routed_layers() * config_.router.top_k * catalog_.LocateExpert(0).stored_bytes();
  double spine_bytes_ = 0;
  Residency residency_;
  Speeds speeds_;
};

TEST_F(PassTimeTest, ATokenTakesItsMissesOverTheDrivesRate) {
  speeds_.read_bytes_s = token_expert_bytes_;
  EXPECT_NEAR(Predict().seconds, 1, 1e-6);
  EXPECT_EQ(FindLimit(Predict()), Limit::kExpertReads);

  residency_.tiers[0].experts = config_.expert_count() / 4;
  EXPECT_NEAR(Predict().seconds, 1 - PredictHitRate(0.25), 1e-6);
}

TEST_F(PassTimeTest, TheFirstPassReadsTheSpineAndFindsNoExpertCached) {
  speeds_.read_bytes_s = spine_bytes_ + token_expert_bytes_;
  residency_.tiers[0].experts = config_.expert_count();
  EXPECT_NEAR(Predict({.is_first = true}).seconds, 1, 1e-6);
  EXPECT_EQ(Predict().seconds, 0);
}

TEST_F(PassTimeTest, ARingWithRoomHidesTheSpinesReadsBehindCompute) {
  residency_.tiers[0].experts = config_.expert_count();
  SetProducts(1e-6, 0);
  const double compute_s = Predict().seconds;
  EXPECT_EQ(FindLimit(Predict()), Limit::kCompute);

  MoveSpine(std::nullopt);
  speeds_.read_bytes_s = spine_bytes_ / (1.1 * compute_s);
  const PassTime wide = Predict();
  EXPECT_EQ(FindLimit(wide), Limit::kSpineReads);
  EXPECT_GT(wide.seconds, 1.1 * compute_s);
  EXPECT_LT(wide.seconds, 1.25 * compute_s);

  residency_.tiers[0].ring_bytes = 1;  // One piece at a time.
  EXPECT_NEAR(Predict().seconds, 2.1 * compute_s, 1e-6);
}

TEST_F(PassTimeTest, ExpertsRunWhileOthersLandUnlessThereIsOneSlot) {
  SetProducts(0, 1e-6);
  const double compute_s = Predict({.rows = 2}).seconds;
  speeds_.read_bytes_s = 1e6;
  const PassTime many = Predict({.rows = 2});
  EXPECT_LT(many.seconds, std::max(many.expert_reads_s, compute_s) + compute_s / 16);

  residency_.tiers[0].staging_slots = 1;
  EXPECT_NEAR(Predict({.rows = 2}).seconds, many.expert_reads_s + compute_s, 1e-6);
}

TEST_F(PassTimeTest, WhatIsKeptInRamCrossesTheBusForEveryToken) {
  residency_.tiers.push_back(residency_.tiers[0]);
  residency_.tiers[0].experts = config_.expert_count();
  speeds_.processors[0].upload_bytes_s = spine_bytes_;
  speeds_.read_bytes_s = 1;
  EXPECT_EQ(Predict().seconds, 0);

  MoveSpine(1);
  EXPECT_NEAR(Predict().seconds, 1, 1e-6);
  EXPECT_EQ(FindLimit(Predict()), Limit::kUploads);
}

TEST_F(PassTimeTest, TheCpuAndTheLinkShareWhatIsInRamByTheirRates) {
  UseCards(1);
  AddCpu(1.0 / 3);
  const PassTime time = Predict();
  EXPECT_NEAR(time.seconds, 0.25, 0.03);
  EXPECT_NEAR(time.cpu_bytes / spine_bytes_, 0.75, 0.03);
  EXPECT_NEAR(time.uploads_s, 1 - time.cpu_bytes / spine_bytes_, 1e-6);
  EXPECT_EQ(FindLimit(time), Limit::kWeightsInRam);
}

TEST_F(PassTimeTest, TheLinkUploadsAheadWhileThePassWaitsForTheDrives) {
  UseCards(1);
  AddCpu(1.0 / 3);
  const double alone_s = Predict().cpu_s;
  residency_.tiers[0].experts = 0;
  speeds_.read_bytes_s = token_expert_bytes_ / 10;
  EXPECT_LT(Predict().cpu_s, 0.9 * alone_s);
}

TEST_F(PassTimeTest, TheCpuAndTheLinkTogetherGetNoMoreThanRamGives) {
  UseCards(1);
  AddCpu(1.0 / 3);
  speeds_.ram_bytes_s = 3 * spine_bytes_;
  EXPECT_NEAR(Predict().seconds, 1.0 / 3, 0.03);
}

TEST_F(PassTimeTest, EachGpuAddsItsLink) {
  UseCards(2);
  EXPECT_NEAR(Predict().seconds, 0.5, 1e-6);
}

TEST_F(PassTimeTest, EachPieceOnAFurtherGpuCostsARoundTrip) {
  UseCards(2);
  for (ProcessorSpeeds& gpu : speeds_.processors) gpu.upload_bytes_s = kInstant;
  MoveSpine(0);
  speeds_.processors[1].wait_s = 1;
  const double on_first_s = Predict().seconds;
  MoveSpine(1);
  EXPECT_NEAR(Predict().seconds - on_first_s, residency_.pieces.size(), 1e-6);
}

TEST_F(PassTimeTest, ALargePassIsTheFirstGpusAloneAndReadsWhatAnotherHolds) {
  UseCards(2);
  AddCpu(1e-6);
  speeds_.read_bytes_s = spine_bytes_;
  EXPECT_GT(Predict({.rows = kMostSharedRows}).cpu_bytes, 0);
  const PassTime large = Predict({.rows = kMostSharedRows + 1});
  EXPECT_EQ(large.cpu_bytes, 0);
  EXPECT_NEAR(large.uploads_s, 1, 1e-6);

  MoveSpine(1);
  EXPECT_EQ(Predict({.rows = kMostSharedRows}).spine_reads_s, 0);
  EXPECT_NEAR(Predict({.rows = kMostSharedRows + 1}).spine_reads_s, 1, 1e-6);
}

TEST_F(PassTimeTest, ALongPromptReadsExpertsDuringAttentionIfItHasSlots) {
  SetProducts(1e-6, 0);
  residency_.tiers[0].staging_slots = 1;
  const double compute_s = Predict({.rows = 512}).seconds;
  speeds_.read_bytes_s = 1;
  speeds_.read_bytes_s = Predict({.rows = 512}).expert_reads_s / (compute_s / 4);
  EXPECT_GT(Predict({.rows = 512}).seconds, 1.2 * compute_s);
  EXPECT_LT(Predict({.rows = 512, .bulk_slots = config_.router.experts}).seconds, 1.01 * compute_s);
}

TEST_F(PassTimeTest, NewMemoryHoldsUpACpusFirstPassButIsTakenBesideACards) {
  SetProducts(1e-6, 0);
  residency_.tiers[0].staging_slots = 1;
  const double compute_s = Predict({.is_first = true}).seconds;
  speeds_.processors[0].new_memory_bytes_s = 2 * spine_bytes_ / compute_s;
  EXPECT_GT(Predict({.is_first = true}).seconds, 1.49 * compute_s);

  UseCards(1);
  speeds_.processors[0].upload_bytes_s = kInstant;
  EXPECT_NEAR(Predict({.is_first = true}).seconds, compute_s, 1e-9);
  speeds_.processors[0].new_memory_bytes_s /= 4;
  EXPECT_GT(Predict({.is_first = true}).seconds, 2 * compute_s);
}

TEST_F(PassTimeTest, AttentionSlowsWithTheContext) {
  speeds_.processors[0].attention_macs_s = 1e9;
  const MlaShape& mla = config_.mla;
  const double work_each =
      config_.CountLayers(AttentionKind::kMla) * mla.heads * (mla.cache_dim() + mla.latent_dim);
  EXPECT_NEAR(Predict({.position = 1000}).seconds - Predict().seconds, 1e-6 * work_each, 1e-9);
}

TEST(Speeds, SparseAttentionScoresAllPositionsAndAttendsToTheChosen) {
  const MlaShape shape = {3, 32, 32, 32, 32, CacheType::kF32, {5, 32, 48}};
  ProcessorSpeeds speeds = {.products = {{Encoding::kBf16, {}}}, .attention_macs_s = 3 * 96};
  // Attending to a position takes a second, and scoring it a thousandth.
  speeds.indexer_macs_s = 5 * 32 * 1000;
  for (const auto& [position, rows] : {std::pair(0, 48), {47, 1}, {48, 1}, {40, 20}, {900, 7}}) {
    double seconds = 0;
    for (int seen = position + 1; seen <= position + rows; ++seen)
      seconds += seen <= 48 ? seen : 48 + seen / 1000.0;
    EXPECT_NEAR(speeds.Attend(shape, position, rows), seconds, 1e-9) << position;
  }
  speeds.indexer_macs_s.reset();
  EXPECT_NEAR(speeds.Attend(shape, 899, 1), 48 + 900.0 * (5 * 32) / (3 * 96), 1e-9);
}

TEST(Speeds, TheIndexersKeysAreReadOnceForAllRows) {
  MlaShape shape = {3, 32, 32, 32, 32, CacheType::kF32, {5, 32, 48}};
  const ProcessorSpeeds speeds = {
      .products = {{Encoding::kBf16, {2, 2, 2, 2}}}};  // A byte a second.
  EXPECT_DOUBLE_EQ(speeds.Attend(shape, 47, 1), 0);
  EXPECT_DOUBLE_EQ(speeds.Attend(shape, 99, 1), 100 * 32 * 4);
  EXPECT_DOUBLE_EQ(speeds.Attend(shape, 90, 10), 100 * 32 * 4);
  shape.cache_type = CacheType::kBf16;
  EXPECT_DOUBLE_EQ(speeds.Attend(shape, 99, 1), 100 * 32 * 2);
}

TEST(DistinctExperts, FollowTheCountsOfK3sRoutes) {
  const RouterShape k3 = {.experts = 896, .top_k = 16};
  for (const auto& [rows, experts] : {std::pair(1, 16),
                                      {2, 27},
                                      {4, 44},
                                      {8, 73},
                                      {16, 118},
                                      {64, 286},
                                      {256, 571},
                                      {512, 705}}) {
    EXPECT_NEAR(ExpectDistinctExperts(k3, rows), experts, 0.03 * experts) << rows;
  }
}

TEST(Speeds, ProductsAreInterpolatedBetweenTheRowCountsThatWereTimed) {
  const ProcessorSpeeds speeds = {.products = {{Encoding::kBf16, {1, 8, 36, 148}}}};
  const MatrixShape weights = {Encoding::kBf16, 1, 32};
  for (const auto& [rows, seconds] :
       {std::pair(1, 1), {4, 4}, {8, 8}, {36, 22}, {128, 52}, {1024, 296}}) {
    EXPECT_DOUBLE_EQ(speeds.Multiply(weights, rows), 32.0 * seconds) << rows;
  }
}

}  // namespace
}  // namespace deltafin::plan
