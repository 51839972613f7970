#include "measure/model/rig.h"

#include <set>

#include "io/files/file.h"
#include "measure/model/arm.h"
#include "model/test_model.h"
#include "support/errors.h"
#include "support/files.h"

namespace deltafin::measure {
namespace {

class TinyRig : public testing::Test {
 protected:
  Catalog MakeCatalog(std::span<const double> gb_s, ExpertForm form = ExpertForm::kPlain) const {
    return EmulatedRig::Open(config, folder.path(), rig.file(), rig.Stripe(form, gb_s, 2));
  }

  ArmRun Run(const std::vector<double>& gb_s, BenchmarkArm arm = {}) const {
    arm.engine.device = Device::Cpu();
    return ArmRunner(MakeCatalog(gb_s), arm, true).Run();
  }

  TempFolder folder;
  ModelConfig config = LoadConfig(GoldenPath("tiny-k3"));
  EmulatedRig rig{config, {ExpertForm::kPlain}, folder.path(), 2, [](double /*share*/) {}};
};

TEST_F(TinyRig, GivesTheSameLogitsOnAnyDrivesAndLeavesNoFile) {
  const ArmRun plain = Run({1}, {.engine = {.expert_cache_bytes = 0}, .no_prefetch = true});
  const ArmRun striped = Run({kRigPaceGbS.begin(), kRigPaceGbS.end()});
  EXPECT_EQ(plain.logit_checksums, striped.logit_checksums);
  EXPECT_EQ(std::set(plain.logit_checksums.begin(), plain.logit_checksums.end()).size(), 32);
  EXPECT_EQ(plain.decoding.prefetches, 0);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(TinyRig, BothFormsHaveTheSameWeightsAndTheRoofCountsWhatEachReads) {
  const EmulatedRig both(config, {ExpertForm::kPlain, ExpertForm::kCoded}, folder.path(), 2,
                         [](double /*share*/) {});
  const BenchmarkArm uncached = {.engine = {.device = Device::Cpu(), .expert_cache_bytes = 0}};
  const auto run = [&](ExpertForm form) {
    const Catalog catalog =
        EmulatedRig::Open(config, folder.path(), both.file(), both.Stripe(form, kRigPaceGbS, 2));
    EXPECT_EQ(FormOfExperts(catalog), form);
    return ArmRunner(catalog, uncached, true).Run();
  };
  const ArmRun plain = run(ExpertForm::kPlain);
  const ArmRun coded = run(ExpertForm::kCoded);
  EXPECT_EQ(coded.logit_checksums, plain.logit_checksums);
  EXPECT_EQ(plain.logit_checksums, Run({1}).logit_checksums);
  EXPECT_LT(coded.expert_bytes, 0.95 * plain.expert_bytes);
  EXPECT_NEAR(coded.decoding.needed_bytes, coded.decoding.expert_uses * coded.expert_bytes,
              0.005 * coded.decoding.needed_bytes);
  EXPECT_LT(rig.file()->Size(), both.file()->Size());
}

TEST_F(TinyRig, K31sPoolAlsoHoldsK3) {
  const ModelConfig sparse = LoadConfig(GoldenPath("tiny-k31"));
  const EmulatedRig both(sparse, {ExpertForm::kPlain}, folder.path(), 2, [](double /*share*/) {});
  const std::string striping = both.Stripe(ExpertForm::kPlain, kRigPaceGbS, 2);
  const auto run = [&](const ModelConfig& model) {
    const BenchmarkArm arm = {
        .engine = {.device = Device::Cpu()}, .prompt_tokens = 48, .new_tokens = 2};
    return ArmRunner(EmulatedRig::Open(model, folder.path(), both.file(), striping), arm, true)
        .Run()
        .logit_checksums;
  };
  const std::vector<uint64_t> of_k3 = run(config);
  const std::vector<uint64_t> of_k31 = run(sparse);
  EXPECT_EQ(of_k31[0], of_k3[0]);
  EXPECT_NE(of_k31[1], of_k3[1]);  // The indexer chooses 48 positions.
}

TEST_F(TinyRig, ExpertsShareBytesOnTheDrivesButNotInTheCache) {
  const Catalog catalog = MakeCatalog(kRigPaceGbS);
  std::set<uint64_t> places;
  for (size_t number = 0; number < config.expert_count(); ++number) {
    places.insert(catalog.LocateExpert(number).reads[0].from.offset);
  }
  const RouteScript script(config, 8 + 31, 1);
  std::set<size_t> routed;
  for (size_t layer = config.dense_layers; layer < config.layers(); ++layer) {
    for (size_t position = 0; position < 8 + 31; ++position) {
      for (const uint32_t expert : script.At(layer, position).routes) {
        routed.insert(config.ExpertNumber(layer, expert));
      }
    }
  }
  ASSERT_LT(places.size(), routed.size());

  const ArmRun run = Run({1}, {.no_prefetch = true});
  EXPECT_EQ(run.prompt.expert_uses + run.decoding.expert_uses - run.decoding.expert_hits,
            routed.size());
}

TEST_F(TinyRig, UnrelatedRequestsSharePassesAndChangeNoBit) {
  const ArmRun alone = Run({1}, {});
  const ArmRun among = Run({1}, {.requests = 4});
  EXPECT_EQ(among.logit_checksums, alone.logit_checksums);
  EXPECT_GT(among.decoding.expert_uses, alone.decoding.expert_uses);
  EXPECT_LT(among.decoding.expert_uses, 4 * alone.decoding.expert_uses);
}

TEST_F(TinyRig, ItsReadsAreChecked) {
  const Catalog catalog = MakeCatalog(kRigPaceGbS);
  const io::File& pool = *catalog.table.files[0].opened;
  const uint64_t bytes = pool.Size();
  pool.Resize(0);
  pool.Resize(bytes);
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"checksum"},
                        [&] { ArmRunner(catalog, {.engine = {.device = Device::Cpu()}}, true); }));
}

TEST(Rig, ShrinksWithItsLayers) {
  EXPECT_EQ(RigConfig(93).vocab, 163'840);
  EXPECT_EQ(RigConfig(93).expert_count(), 82'432);
  EXPECT_NEAR(RigConfig(31).vocab, 163'840 / 3.0, kWidthStep);
  EXPECT_EQ(ScaleBudget(120'000'000'001, 93), 120'000'000'001);
  EXPECT_EQ(ScaleBudget(96'000'000'000, 31), 34'000'000'000);
  EXPECT_EQ(ScaleBudget(2'000'000'000, 31), 2'000'000'000);
}

TEST(RouteScript, PredictionsAreRightAsOftenAsPublished) {
  constexpr size_t kPositions = 2000;
  const RouteScript script(RigConfig(2), kPositions, 1);
  std::array<double, 16> right{};
  for (size_t position = 0; position < kPositions; ++position) {
    const auto [routes, predictions] = script.At(1, position);
    ASSERT_EQ(std::set(predictions.begin(), predictions.end()).size(), right.size());
    for (size_t rank = 0; rank < right.size(); ++rank) {
      right[rank] += std::ranges::count(routes, predictions[rank]);
    }
  }
  constexpr std::array kPublished = {0.92, 0.80, 0.64, 0.53, 0.39, 0.28};
  for (size_t i = 0; i < kPublished.size(); ++i) {
    EXPECT_NEAR(right[3 * i] / kPositions, kPublished[i], 0.035) << "rank " << 3 * i;
  }
}

TEST_F(TinyRig, VariedRoutesReuseFewerExpertsThanAChats) {
  const ArmRun chat = Run({10}, {.routes = Routes::kChat});
  EXPECT_EQ(chat.logit_checksums, Run({10}).logit_checksums);
  EXPECT_NE(chat.logit_checksums, Run({10}, {.routes = Routes::kVaried}).logit_checksums);

  const auto count_experts = [](const TextKind& text) {
    const RouteScript script(RigConfig(33), 4, 1, 1, false, text);
    std::set<std::pair<size_t, uint32_t>> chosen;
    for (size_t layer = 1; layer < 33; ++layer) {
      for (size_t position = 0; position < 4; ++position) {
        for (const uint32_t expert : script.At(layer, position).routes)
          chosen.emplace(layer, expert);
      }
    }
    return static_cast<double>(chosen.size());
  };
  EXPECT_NEAR(count_experts(kVariedText) / count_experts(kBroadText), 1.1, 0.05);
}

TEST(RouteScript, UnrelatedChatsShareAsLittleAsExpected) {
  const RouteScript script(RigConfig(9), 1, 2, 64);
  double experts = 0;
  for (size_t layer = 1; layer < 9; ++layer) {
    std::set<uint32_t> chosen;
    for (size_t chat = 0; chat < 64; ++chat) {
      for (const uint32_t expert : script.At(layer, 0, chat).routes) chosen.insert(expert);
    }
    experts += chosen.size() / 8.0;
  }
  EXPECT_NEAR(experts, 428, 20);
}

TEST(RouteScript, APromptUsesAsManyExpertsAsAChatDoes) {
  const RouteScript script(RigConfig(9), 512, 2);
  double experts = 0;
  for (size_t layer = 1; layer < 9; ++layer) {
    std::set<uint32_t> chosen;
    for (size_t position = 0; position < 512; ++position) {
      for (const uint32_t expert : script.At(layer, position).routes) chosen.insert(expert);
    }
    experts += chosen.size() / 8.0;
  }
  EXPECT_NEAR(experts, 705, 20);
}

}  // namespace
}  // namespace deltafin::measure
