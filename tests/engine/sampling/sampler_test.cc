#include "engine/sampling/sampler.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace deltafin {
namespace {

// Draws from probabilities 0.1, 0.4, 0.2 and 0.3, and compares with the weights that should remain.
void ExpectShares(const Sampling& sampling, const std::vector<double>& weights) {
  constexpr size_t kDraws = 20'000;
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F),
                                     std::log(0.3F)};
  std::vector<double> counts(logits.size());
  for (size_t position = 0; position < kDraws; ++position)
    ++counts[SampleToken(logits, sampling, position)];
  const double total = weights[0] + weights[1] + weights[2] + weights[3];
  for (size_t token = 0; token < logits.size(); ++token) {
    const double share = weights[token] / total;
    const double deviation = std::sqrt(kDraws * share * (1 - share));
    EXPECT_NEAR(counts[token], kDraws * share, 4 * deviation) << "token " << token;
  }
}

TEST(Sampler, IsGreedyWithoutATemperature) { ExpectShares({.top_p = 0.9}, {0, 1, 0, 0}); }

TEST(Sampler, FollowsTheTemperedDistribution) {
  ExpectShares({.temperature = 1}, {1, 4, 2, 3});
  ExpectShares({.temperature = 0.5}, {1, 16, 4, 9});
  ExpectShares({.temperature = 1e-300}, {0, 1, 0, 0});
}

TEST(Sampler, EachFilterKeepsItsOwnSet) {
  ExpectShares({.temperature = 1, .top_k = 3}, {0, 4, 2, 3});
  ExpectShares({.temperature = 1, .top_k = 99}, {1, 4, 2, 3});
  ExpectShares({.temperature = 1, .top_p = 0.65}, {0, 4, 0, 3});
  ExpectShares({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
  ExpectShares({.temperature = 1, .min_p = 0.45}, {0, 4, 2, 3});
  ExpectShares({.temperature = 1, .min_p = 1}, {0, 1, 0, 0});
}

TEST(Sampler, TopPSeesWhatTopKLeft) {
  ExpectShares({.temperature = 1, .top_k = 2, .top_p = 0.55}, {0, 1, 0, 0});
}

TEST(Sampler, TheSeedAndThePositionAloneDecide) {
  const std::vector<float> flat(1000);
  const auto draw = [&](uint64_t seed, size_t position) {
    return SampleToken(flat, {.temperature = 1, .seed = seed}, position);
  };
  const TokenId first = draw(1, 50);
  EXPECT_NE(draw(1, 51), first);
  EXPECT_NE(draw(2, 50), first);
  EXPECT_EQ(draw(1, 50), first);
}

}  // namespace
}  // namespace deltafin
