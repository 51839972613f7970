#include "plan/pass_time.h"

#include <gtest/gtest.h>

#include "open/nominal_catalog.h"
#include "support/files.h"
#include "weights/experts/hit_rate.h"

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
    speeds_.products[Encoding::kBf16] = {spine_s, 8 * spine_s, 64 * spine_s};
    speeds_.products[Encoding::kMxfp4] = {expert_s, 8 * expert_s, 64 * expert_s};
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
  speeds_.upload_bytes_s = spine_bytes_;
  speeds_.read_bytes_s = 1;
  EXPECT_EQ(Predict().seconds, 0);

  MoveSpine(1);
  EXPECT_NEAR(Predict().seconds, 1, 1e-6);
  EXPECT_EQ(FindLimit(Predict()), Limit::kUploads);
}

TEST_F(PassTimeTest, AttentionSlowsWithTheContext) {
  SetProducts(1e-9, 0);
  const MlaShape& mla = config_.mla;
  const double work_each =
      config_.CountLayers(AttentionKind::kMla) * mla.heads * (mla.cache_dim() + mla.latent_dim);
  EXPECT_NEAR(Predict({.position = 1000}).seconds - Predict().seconds, 1e-6 * work_each, 1e-9);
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
  const Speeds speeds = {.products = {{Encoding::kBf16, {1, 8, 36}}}};
  const MatrixShape weights = {Encoding::kBf16, 1, 32};
  for (const auto& [rows, seconds] : {std::pair(1, 1), {4, 4}, {8, 8}, {36, 22}, {128, 72}}) {
    EXPECT_DOUBLE_EQ(speeds.Multiply(weights, rows), 32.0 * seconds) << rows;
  }
}

}  // namespace
}  // namespace deltafin::plan
