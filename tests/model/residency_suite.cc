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

RUN_ON_EVERY_BACKEND(Foresight);

}  // namespace
}  // namespace deltafin
