#include "measure/synth/synth.h"

#include <algorithm>
#include <cmath>

#include "measure/synth/synth_values.h"
#include "model/k3/workspace.h"
#include "model/test_model.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/plain_experts.h"
#include "tensor/coding/decode.h"

namespace deltafin::measure {
namespace {

std::string TinyConfig() { return Slurp(GoldenPath("tiny-k3/config.json")); }

TEST(Synth, HasTheReleasedTensorsAndLayout) {
  const TempFolder folder;
  WriteSyntheticCheckpoint(folder.path(), TinyConfig(), {});
  const auto ours = ReadSafetensorsHeader(folder / "model-00002-of-000010.safetensors");
  const auto released =
      ReadSafetensorsHeader(GoldenPath("tiny-k3/model-00002-of-000012.safetensors"));
  ASSERT_EQ(ours.size(), released.size());
  for (size_t i = 0; i < ours.size(); ++i) {
    EXPECT_EQ(std::tie(ours[i].name, ours[i].dtype, ours[i].shape, ours[i].offset),
              std::tie(released[i].name, released[i].dtype, released[i].shape, released[i].offset));
  }
}

TEST(Synth, RunsAndDependsOnTheSeedAlone) {
  const auto logits = [](uint64_t seed, size_t threads) {
    const TempFolder folder;
    WriteSyntheticCheckpoint(folder.path(), TinyConfig(), {.seed = seed, .threads = threads});
    return RunInPieces(*LoadTestModel(TestBackends()[0], folder.path()), RandomTokens(4, 1), 4);
  };
  const std::vector<float> first = logits(1, 1);
  EXPECT_TRUE(SameBytes(logits(1, 3), first));
  EXPECT_FALSE(SameBytes(logits(2, 1), first));
}

TEST(Synth, AtK3sCountsCallsForTheReleasedTensors) {
  SKIP_WITHOUT_RELEASED_FILES();
  const ModelConfig ours = ParseConfig(SyntheticK3Config({93, 896, 163840}), "synthetic");
  const ModelConfig released = LoadConfig(ReleasedPath(""));
  const auto describe = [](const ModelConfig& config) {
    std::string text = FormatShape(ExpertTensor().ShapeIn(config));
    for (const TensorSpec& spec : ListSpine(config)) text += spec.name + FormatShape(spec.shape);
    return text;
  };
  EXPECT_TRUE(describe(ours) == describe(released));
  EXPECT_EQ(ours.router.top_k, released.router.top_k);
  EXPECT_EQ(ours.residual_block, released.residual_block);
}

TEST(Synth, K31AddsThePublishedTensors) {
  const auto totals = [](ModelFamily family) {
    const std::vector<TensorSpec> specs =
        ListSpine(ParseConfig(SyntheticK3Config({93, 896, 163840, family}), "synthetic"));
    size_t values = 0;
    for (const TensorSpec& spec : specs) values += CountValues(spec.shape);
    return std::pair(specs.size(), values);
  };
  const auto [k3_tensors, k3_values] = totals(ModelFamily::kK3);
  const auto [tensors, values] = totals(ModelFamily::kK31);
  EXPECT_EQ(tensors - k3_tensors, 497'340 - 497'220);
  EXPECT_EQ(2 * (values - k3_values), 1'561'217'377'280 - 1'560'860'324'864);
}

// Scores for every pair of rows would take 4 TB at the full context.
TEST(Synth, K31sPassTakesNoMoreMemoryThanK3sForALongPrompt) {
  const auto bytes = [](ModelFamily family, size_t rows) {
    const ModelConfig config = ParseConfig(SyntheticK3Config({.family = family}), "synthetic");
    return Workspace::LayOut(config, {rows, 1}, nullptr).bytes;
  };
  for (const size_t rows : {4096, 16'384, 1 << 20}) {
    EXPECT_EQ(bytes(ModelFamily::kK31, rows), bytes(ModelFamily::kK3, rows)) << rows;
  }
}

TEST(Synth, OverwritesNothingAndCleansUpAfterItself) {
  const TempFolder folder;
  Cancellation cancellation;
  const SynthOptions interrupted = {.cancellation = &cancellation,
                                    .on_progress = [&](uint64_t done, uint64_t bytes) {
                                      if (done > bytes / 2) cancellation.Request();
                                    }};
  EXPECT_TRUE(FailsWith(ErrorKind::kCancelled, {}, [&] {
    WriteSyntheticCheckpoint(folder.path(), TinyConfig(), interrupted);
  }));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  Spit(folder / "config.json", "mine");
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"not empty"},
                        [&] { WriteSyntheticCheckpoint(folder.path(), TinyConfig(), {}); }));
  EXPECT_EQ(Slurp(folder / "config.json"), "mine");
}

TEST(SynthValues, ExpertsHaveThePublishedEntropy) {
  RandomStream random(1, 0);
  std::vector<std::byte> bytes(kMiB);
  for (const auto& [scale, expected_bits] : {std::pair(120, 3.920), std::pair(121, 3.660)}) {
    FillMxfp4Codes(random, std::vector(kMiB / kGroupValueBytes, static_cast<std::byte>(scale)),
                   bytes);
    // A byte has twice a code's entropy only if its two codes are independent.
    std::array<double, 256> shares{};
    for (const std::byte byte : bytes) shares[std::to_integer<int>(byte)] += 1.0 / kMiB;
    double bits = 0;
    for (const double share : shares) bits -= share > 0 ? share * std::log2(share) : 0;
    EXPECT_NEAR(bits / 2, expected_bits, 0.005);
  }

  FillMxfp4Scales(random, bytes);
  EXPECT_NEAR(std::ranges::count(bytes, std::byte{121}) / double{kMiB}, 0.847, 0.002);
}

TEST(SynthValues, ExpertsCodeToTheTypicalSize) {
  constexpr size_t kGroups = 64 * kStreamGroups;
  RandomStream random(1, 0);
  Bytes plain(kGroups * (kGroupValueBytes + 1));
  FillMxfp4Expert(random, plain);
  const EncodedExpert expert = EncodeAtAnySize(plain);
  EXPECT_NEAR(expert.coded.size(), TypicalCodedBytes(kGroups), 0.002 * plain.size());
  EXPECT_NEAR(expert.zero_signs.size(), TypicalZeroSignBytes(kGroups), 0.001 * plain.size());

  Bytes restored(plain.size());
  RestoreExpert({expert.coded.data(), expert.coded.size(), kGroups}, expert.zero_signs, restored);
  EXPECT_EQ(restored, plain);
}

}  // namespace
}  // namespace deltafin::measure
