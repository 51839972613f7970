#include "engine/sampling/logits_processor.h"

#include <gtest/gtest.h>

namespace deltafin {
namespace {

std::vector<float> Steered(const text::RequestOptions& options) {
  LogitsProcessor logits_processor(options, std::vector<TokenId>{0}, std::nullopt);
  for (const TokenId token : {1, 2, 2}) logits_processor.Push(token);
  std::vector<float> logits = {4, -4, 4, 4};
  logits_processor.Apply(logits);
  return logits;
}

TEST(LogitsProcessor, OpenAisPenaltiesCountTheReplyAlone) {
  EXPECT_EQ(Steered({.frequency_penalty = 1}), (std::vector<float>{4, -5, 2, 4}));
  EXPECT_EQ(Steered({.presence_penalty = 0.5}), (std::vector<float>{4, -4.5, 3.5, 4}));
}

TEST(LogitsProcessor, TheRepetitionPenaltyCountsThePromptToo) {
  EXPECT_EQ(Steered({.repetition_penalty = 2}), (std::vector<float>{2, -8, 2, 4}));
}

TEST(LogitsProcessor, BiasesComeAfterPenalties) {
  EXPECT_EQ(Steered({.repetition_penalty = 2, .logit_bias = {{0, 10}}}),
            (std::vector<float>{12, -8, 2, 4}));
}

}  // namespace
}  // namespace deltafin
