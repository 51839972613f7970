#include <algorithm>
#include <cmath>
#include <iostream>

#include "model/golden.h"
#include "model/test_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr double kLogitTolerance = 1e-4;

using Golden = BackendTest;

TokenId Best(std::span<const float> logits) {
  return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
}

double LargestDifference(std::span<const float> actual, std::span<const float> expected) {
  double largest = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    largest = std::max(largest, std::abs(double{actual[i]} - expected[i]));
  }
  return largest;
}

// Returns the largest error of a logit.
double CheckCase(LoadedModel& model, const GoldenCase& golden) {
  const ModelConfig& config = model.config();
  SequenceState state = model.NewSequence();
  std::vector<std::vector<int32_t>> experts(config.routed_layers());
  PassRequest request = {.segments = {SegmentOf(state, golden.prompt)}};
  request.segments[0].logit_rows = golden.logit_positions;
  const auto note_routes = [&](size_t layer, std::span<const uint32_t> routes) {
    std::vector<int32_t>& all = experts[layer - config.dense_layers];
    for (size_t at = 0; at < routes.size(); at += config.router.top_k) {
      all.insert(all.end(), routes.begin() + at, routes.begin() + at + config.router.top_k);
      std::sort(all.end() - config.router.top_k, all.end());
    }
  };
  request.segments[0].on_routes = note_routes;
  const std::vector<float> logits = model.model().Run(request).logits;
  EXPECT_TRUE(Within(logits, golden.logits, kLogitTolerance));
  EXPECT_EQ(golden.logit_positions.back() + 1, golden.prompt.size());

  std::vector<float> greedy_logits(logits.end() - config.vocab, logits.end());
  std::vector<TokenId> ids = {Best(greedy_logits)};
  while (ids.size() < golden.greedy_ids.size()) {
    request.segments = {SegmentOf(state, {&ids.back(), 1})};
    request.segments[0].on_routes = note_routes;
    const std::vector<float> next = model.model().Run(request).logits;
    greedy_logits.insert(greedy_logits.end(), next.begin(), next.end());
    ids.push_back(Best(next));
  }
  EXPECT_EQ(ids, golden.greedy_ids);
  EXPECT_TRUE(Within(greedy_logits, golden.greedy_logits, kLogitTolerance));

  std::vector<int32_t> joined;
  for (const auto& layer : experts) joined.insert(joined.end(), layer.begin(), layer.end());
  EXPECT_TRUE(joined == golden.experts) << "other experts were chosen";
  return std::max(LargestDifference(logits, golden.logits),
                  LargestDifference(greedy_logits, golden.greedy_logits));
}

// Returns the number of cases.
size_t CheckCheckpoint(const TestBackend& backend, const std::filesystem::path& checkpoint,
                       const TestModelOptions& options = {.context = 1}) {
  const auto model = LoadTestModel(backend, checkpoint, options);
  const std::vector<GoldenCase> cases = ReadGoldenCases(checkpoint);
  double error = 0;
  for (const GoldenCase& golden : cases) {
    SCOPED_TRACE(checkpoint.filename().string() + " " + golden.name);
    error = std::max(error, CheckCase(*model, golden));
  }
  std::cout << checkpoint.filename().string() << ": largest logit error " << error << "\n";
  return cases.size();
}

TEST_P(Golden, TinyK3) { EXPECT_EQ(CheckCheckpoint(GetParam(), GoldenPath("tiny-k3")), 4); }

TEST_P(Golden, TinyLinear) { EXPECT_EQ(CheckCheckpoint(GetParam(), GoldenPath("tiny-linear")), 4); }

TEST_P(Golden, MatricesCutIntoPieces) {
  EXPECT_EQ(CheckCheckpoint(GetParam(), GoldenPath("tiny-k3"),
                            {.weights = {.spine_piece_bytes = 20'000}}),
            4);
}

TEST_P(Golden, OtherDimensions) {
  const auto checkpoints = ShapeCheckpoints();
  EXPECT_GE(checkpoints.size(), 4);
  for (const auto& checkpoint : checkpoints) EXPECT_GT(CheckCheckpoint(GetParam(), checkpoint), 0);
}

TEST_P(Golden, TapsGiveTheRunningSumAfterALayer) {
  const auto checkpoint = GoldenPath("tiny-k3");
  const auto model = LoadTestModel(GetParam(), checkpoint);
  const auto cases = ReadGoldenCases(checkpoint);
  SequenceState state = model->NewSequence();
  const std::vector<size_t> layers = {0, 3, 4, 8};
  const PassResult result = model->model().Run(
      {.segments = {SegmentOf(state, std::ranges::find(cases, "p5", &GoldenCase::name)->prompt)},
       .tap_layers = layers});
  ASSERT_EQ(result.taps.size(), layers.size());
  for (size_t tap = 0; tap < layers.size(); ++tap) {
    const auto expected =
        ReadGoldenFloats(checkpoint, "p5.layers." + std::to_string(layers[tap]) + ".out");
    const auto [least, most] = std::ranges::minmax(expected);
    EXPECT_TRUE(Within(result.taps[tap], expected, 1e-4 * std::max(-least, most)));
  }
}

TEST_P(Golden, TheMiniature) {
  const auto model = LoadTestModel(GetParam(), MiniPath(""));
  const std::vector<MiniCase> cases = ReadMiniCases();
  ASSERT_EQ(cases.size(), 16);
  for (const MiniCase& mini : cases) {
    SCOPED_TRACE(mini.name);
    SequenceState state = model->NewSequence();
    std::vector<TokenId> ids;
    std::vector<float> winning_logits;
    for (std::vector<TokenId> input = mini.prompt; ids.size() < mini.greedy_ids.size();
         input = {ids.back()}) {
      Segment segment = SegmentOf(state, input);
      segment.logit_rows = {input.size() - 1};
      const std::vector<float> logits = model->model().Run({.segments = {segment}}).logits;
      ids.push_back(Best(logits));
      winning_logits.push_back(logits[ids.back()]);
    }
    EXPECT_EQ(ids, mini.greedy_ids);
    // The recorded tolerance is loose because every case has a near-tie between two experts.
    EXPECT_TRUE(Within(winning_logits, mini.winning_logits, 0.5));
  }
}

RUN_ON_EVERY_BACKEND(Golden);

}  // namespace
}  // namespace deltafin
