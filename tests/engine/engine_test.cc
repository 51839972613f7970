#include "engine/engine.h"

#include "model/test_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

Engine TinyEngine(const TestModelOptions& options = {}) {
  return Engine(LoadTestModel(TestBackends()[0], GoldenPath("tiny-k3"), options));
}

TEST(Engine, APromptIsOnePassUnlessMemoryForbids) {
  const GenerateRequest request = {.prompt = RandomTokens(512, 1), .max_new = 4};
  Engine ample = TinyEngine();
  Engine tight = TinyEngine({.spine_share = 1.0, .context = 600});
  EXPECT_EQ(ample.Generate(request).tokens, tight.Generate(request).tokens);
  EXPECT_EQ(ample.Stats().passes, 4);
  EXPECT_GT(tight.Stats().passes, 4);
}

TEST(Engine, ASampledTextGoesOnTheSameFromAnyPointOfIt) {
  Engine engine = TinyEngine();
  GenerateRequest request = {
      .prompt = {1, 2, 3}, .max_new = 12, .sampling = {.temperature = 2, .seed = 9}};
  const std::vector<TokenId> whole = engine.Generate(request).tokens;
  ASSERT_EQ(whole.size(), 12);
  request.prompt.insert(request.prompt.end(), whole.begin(), whole.begin() + 5);
  request.max_new = 7;
  EXPECT_EQ(engine.Generate(request).tokens, std::vector(whole.begin() + 5, whole.end()));
}

TEST(Engine, RunningOutOfMemoryEndsTheTextAndKeepsIt) {
  Engine engine = TinyEngine({.spine_share = 0.0, .context = 256});
  const GenerateResult result = engine.Generate({.prompt = RandomTokens(253, 2), .max_new = 10});
  EXPECT_EQ(result.ending, Ending::kLength);
  EXPECT_EQ(result.tokens.size(), 4);
}

TEST(Engine, CancellingKeepsTheTokensSoFar) {
  Cancellation cancellation;
  size_t seen = 0;
  const auto cancel_at_third = [&](TokenId /*token*/, std::span<const float> /*logits*/) {
    if (++seen == 3) cancellation.Request();
    return true;
  };
  const GenerateResult result = TinyEngine().Generate(
      {.prompt = {1}, .cancellation = &cancellation, .on_token = cancel_at_third});
  EXPECT_EQ(result.ending, Ending::kCancelled);
  EXPECT_EQ(result.tokens.size(), 3);
}

}  // namespace
}  // namespace deltafin
