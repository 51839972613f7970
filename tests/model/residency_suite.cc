#include "model/test_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

using Foresight = BackendTest;

size_t StreamedBytes(const Residency& residency) {
  size_t bytes = 0;
  for (const Residency::Placement& piece : residency.pieces) {
    if (!piece.tier) bytes += piece.stored.bytes();
  }
  return bytes;
}

TEST_P(Foresight, IsWhatDecodingThenHoldsAndReads) {
  const std::vector<TokenId> tokens = RandomTokens(10, 1);
  for (const double spine_share : {0.0, 0.3, 0.7, 1.2}) {
    SCOPED_TRACE(spine_share);
    const auto model = LoadTestModel(GetParam(), GoldenPath("tiny-k3"),
                                     {.weights = {.expert_cache_bytes = 2 * kMiB},
                                      .spine_share = spine_share,
                                      .context = tokens.size()});
    Weights& weights = model->weights();
    const Residency foreseen = weights.PredictResidency(model->NeedOfPass(1, tokens.size()));

    SequenceState state = model->NewSequence();
    uint64_t read_before = 0;
    for (const TokenId token : tokens) {
      read_before = weights.spine().bytes_read();
      RunRows(*model, state, {&token, 1});
    }
    EXPECT_EQ(weights.spine().bytes_read() - read_before, StreamedBytes(foreseen));
    for (size_t index = 0; index < foreseen.tiers.size(); ++index) {
      const Residency::Tier& tier = foreseen.tiers[index];
      EXPECT_EQ(weights.spine().HeldBytes(index), tier.spine_bytes);
      EXPECT_EQ(weights.experts().cache(index).HeldBytes(), tier.expert_bytes);
      EXPECT_EQ(model->backend().tiers()[index]->used_bytes(),
                tier.spine_bytes + tier.expert_bytes + tier.staging_bytes + tier.other_bytes);
    }
  }
}

using Tiers = BackendTest;

// Where VRAM is a part of RAM, a weight in both tiers would be held twice.
TEST_P(Tiers, HoldNoWeightTwiceAfterWeightsHaveMovedBetweenThem) {
  const std::vector<TokenId> tokens = RandomTokens(4, 1);
  const auto model = LoadTestModel(GetParam(), GoldenPath("tiny-k3"));
  Weights& weights = model->weights();
  MemoryPool& nearest = model->backend().pool();
  const auto held_bytes = [&] {
    RunInPieces(*model, tokens, 1);
    RunInPieces(*model, tokens, 1);
    size_t bytes = 0;
    for (size_t tier = 0; tier < model->backend().tiers().size(); ++tier)
      bytes += weights.spine().HeldBytes(tier);
    return bytes;
  };
  const size_t whole_bytes = held_bytes();
  Buffer crowding = nearest.Reserve(
      nearest.spare_bytes() + weights.CachedExpertBytes(0) + whole_bytes / 2, "a long context");
  held_bytes();
  EXPECT_LE(weights.spine().HeldBytes(0), whole_bytes / 2);
  crowding = {};
  EXPECT_EQ(held_bytes(), whole_bytes);
  EXPECT_EQ(weights.spine().HeldBytes(0), whole_bytes);
}

RUN_ON_EVERY_BACKEND(Foresight);
RUN_ON_EVERY_BACKEND(Tiers);

}  // namespace
}  // namespace deltafin
