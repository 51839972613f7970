#include <algorithm>
#include <array>

#include "model/golden.h"
#include "model/test_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr size_t kVocab = 512;

// Each test gets a text, and its logits from one pass with ample memory. In tiny-k31, the first 48
// positions attend as K3's do, and the later ones sparsely.
class SameBits : public BackendTest {
 protected:
  void Prepare(std::string_view name, size_t length) {
    checkpoint = name == "tiny-k31" ? TinyK31Path() : GoldenPath(name);
    tokens = RandomTokens(length, 1);
    model = LoadTestModel(GetParam(), checkpoint);
    whole = RunInPieces(*model, tokens, length);
  }
  std::span<const TokenId> Tokens(size_t first, size_t count) const {
    return std::span(tokens).subspan(first, count);
  }
  std::span<const float> Logits(size_t first, size_t count) const {
    return std::span(whole).subspan(first * kVocab, count * kVocab);
  }

  std::filesystem::path checkpoint;
  std::vector<TokenId> tokens;
  std::unique_ptr<LoadedModel> model;
  std::vector<float> whole;
};

TEST_P(SameBits, WholeInPiecesOrTokenByToken) {
  for (const char* name : {"tiny-k3", "tiny-k31", "tiny-linear"}) {
    Prepare(name, 270);
    for (const size_t piece : {1, 7, 100, 256}) {
      EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, piece), whole)) << name << " by " << piece;
    }
  }
}

TEST_P(SameBits, AnyThreadCount) {
  Prepare("tiny-k31", 90);
  for (const size_t threads : {1, 3, 8}) {
    const auto other = LoadTestModel(GetParam(), checkpoint, {.threads = threads});
    EXPECT_TRUE(SameBytes(RunInPieces(*other, tokens, 89), whole)) << threads;
  }
}

TEST_P(SameBits, AnyCacheSize) {
  Prepare("tiny-k3", 24);
  for (const size_t bytes : {size_t{0}, 50 * kKiB, kMiB, 4 * kMiB}) {
    const auto other =
        LoadTestModel(GetParam(), checkpoint, {.weights = {.expert_cache_bytes = bytes}});
    EXPECT_TRUE(SameBytes(RunInPieces(*other, tokens, 2), whole)) << bytes;
  }
}

TEST_P(SameBits, AnyBudget) {
  for (const char* name : {"tiny-k3", "tiny-linear"}) {
    Prepare(name, 12);
    for (const double share : {0.0, 0.3, 0.8, 1.5, 3.0}) {
      const auto other = LoadTestModel(GetParam(), checkpoint, {.spine_share = share, .rows = 2});
      EXPECT_TRUE(SameBytes(RunInPieces(*other, tokens, 2), whole)) << name << " " << share;
    }
  }
}

TEST_P(SameBits, AloneOrAmongOtherSequences) {
  Prepare("tiny-k31", 80);
  SequenceState prompt = model->NewSequence();
  SequenceState decoding = model->NewSequence();
  SequenceState stranger = model->NewSequence();
  RunRows(*model, decoding, Tokens(0, 79));
  Segment without_logits = SegmentOf(stranger, RandomTokens(9, 2));
  without_logits.logit_rows.clear();

  const std::vector<float> logits =
      model->model()
          .Run({.segments = {without_logits, SegmentOf(decoding, Tokens(79, 1)),
                             SegmentOf(prompt, Tokens(0, 70))}})
          .logits;
  EXPECT_TRUE(SameBytes(std::span(logits).first(kVocab), Logits(79, 1)));
  EXPECT_TRUE(SameBytes(std::span(logits).subspan(kVocab), Logits(0, 70)));
}

TEST_P(SameBits, WhenOthersDropOutAtTheNextLayer) {
  Prepare("tiny-k3", 40);
  const size_t hidden = model->config().hidden;
  SequenceState lone = model->NewSequence();
  const PassResult alone =
      model->model().Run({.segments = {SegmentOf(lone, Tokens(0, 30))}, .tap_layers = {1, 5}});

  std::vector<SequenceState> states;
  states.reserve(4);
  PassRequest request = {.tap_layers = {1, 5}};
  for (const auto& rows : {RandomTokens(3, 2), std::vector(tokens.begin(), tokens.begin() + 30),
                           RandomTokens(9, 3), tokens}) {
    request.segments.push_back(SegmentOf(states.emplace_back(model->NewSequence()), rows));
    request.segments.back().copy_state_after_rows = {1};
  }
  std::array<Cancellation, 2> cancellations;
  std::array<size_t, 2> last_layers{};
  for (const size_t i : {0, 1}) {
    request.segments[2 * i].cancellation = &cancellations[i];
    request.segments[2 * i].on_routes = [&, i](size_t layer, auto /*routes*/) {
      last_layers[i] = layer;
      if (layer == 4 - 2 * i) cancellations[i].Request();
    };
  }
  PassResult result = model->model().Run(request);

  EXPECT_EQ(last_layers, (std::array<size_t, 2>{4, 2}));
  EXPECT_EQ(result.dropped, (std::vector{true, false, true, false}));
  EXPECT_FALSE(states[0].is_intact());
  EXPECT_TRUE(SameBytes(std::span(result.logits).first(30 * kVocab), alone.logits));
  EXPECT_TRUE(SameBytes(std::span(result.logits).subspan(30 * kVocab), whole));
  for (const size_t tap : {0, 1}) {
    ASSERT_EQ(result.taps[tap].size(), 70 * hidden);
    EXPECT_TRUE(SameBytes(std::span(result.taps[tap]).first(30 * hidden), alone.taps[tap]));
  }
  ASSERT_EQ(result.state_copies.size(), 2);
  for (SequenceState& copy : result.state_copies) {
    EXPECT_TRUE(SameBytes(RunRows(*model, copy, Tokens(2, 5)), Logits(2, 5)));
  }
  EXPECT_TRUE(SameBytes(RunRows(*model, states[1], Tokens(30, 10)), Logits(30, 10)));
}

TEST_P(SameBits, WithARoundedCacheOfHalfTheSize) {
  Prepare("tiny-k31", 270);
  const auto rounded = LoadTestModel(GetParam(), checkpoint, {.edit_catalog = [](Catalog& catalog) {
                                       catalog.config.mla.cache_type = CacheType::kBf16;
                                     }});
  const std::vector<float> logits = RunInPieces(*rounded, tokens, 270);
  EXPECT_FALSE(SameBytes(logits, whole));
  EXPECT_TRUE(SameBytes(RunInPieces(*rounded, tokens, 7), logits));
  const auto cache_words = [](const SequenceState& state) { return state.CachePart(0).width; };
  EXPECT_EQ(2 * cache_words(SequenceState::Blank(rounded->config(), rounded->backend(), 256)),
            cache_words(SequenceState::Blank(model->config(), model->backend(), 256)));
}

TEST_P(SameBits, FromAnEmbeddingOrItsToken) {
  const auto cases = ReadGoldenCases(GoldenPath("tiny-k3"));
  const std::vector<TokenId>& prompt = std::ranges::find(cases, "p5", &GoldenCase::name)->prompt;
  const std::vector<float> embeddings = ReadGoldenFloats(GoldenPath("tiny-k3"), "p5.embed");
  model = LoadTestModel(GetParam(), GoldenPath("tiny-k3"));
  SequenceState state = model->NewSequence();
  Segment segment = SegmentOf(state, prompt);
  const size_t width = model->config().hidden;
  for (const size_t row : {1, 4})
    segment.rows[row] = {-1, std::span(embeddings).subspan(row * width, width)};
  EXPECT_TRUE(SameBytes(model->model().Run({.segments = {segment}}).logits,
                        RunInPieces(*model, prompt, 5)));
}

TEST_P(SameBits, FromAStateCopiedInMidPass) {
  Prepare("tiny-k31", 300);
  SequenceState state = model->NewSequence();
  Segment segment = SegmentOf(state, Tokens(0, 280));
  segment.copy_state_after_rows = {0, 40, 255, 279};
  PassResult result = model->model().Run({.segments = {segment}});
  EXPECT_TRUE(SameBytes(result.logits, Logits(0, 280)));
  ASSERT_EQ(result.state_copies.size(), 4);

  for (size_t copy = 0; copy < 4; ++copy) {
    SequenceState& resumed = result.state_copies[copy];
    const size_t length = segment.copy_state_after_rows[copy] + 1;
    ASSERT_EQ(resumed.length(), length);
    // A branch that goes elsewhere must not write into the blocks that it shares.
    SequenceState branch = resumed.Fork();
    RunRows(*model, branch, RandomTokens(5, 3));
    EXPECT_TRUE(SameBytes(RunRows(*model, resumed, Tokens(length, 10)), Logits(length, 10)))
        << length;
  }
  EXPECT_TRUE(SameBytes(RunRows(*model, state, Tokens(280, 20)), Logits(280, 20)));
}

TEST_P(SameBits, AfterTentativeRowsAreRejected) {
  Prepare("tiny-k31", 290);
  SequenceState state = model->NewSequence();
  RunRows(*model, state, Tokens(0, 244));
  constexpr size_t kRows = 8;
  for (const size_t accepted : {3, 0, 8, 1, 5}) {
    const size_t start = state.length();
    std::vector<TokenId> draft = RandomTokens(kRows, accepted + 10);
    std::ranges::copy(Tokens(start, accepted), draft.begin());
    Segment segment = SegmentOf(state, draft);
    segment.tentative = true;
    const std::vector<float> logits = model->model().Run({.segments = {segment}}).logits;
    if (accepted > 0) {
      EXPECT_TRUE(SameBytes(std::span(logits).first(accepted * kVocab), Logits(start, accepted)));
    }
    EXPECT_EQ(state.length(), start);
    model->model().Commit(state, accepted);
  }
  ASSERT_EQ(state.length(), 261);
  EXPECT_TRUE(SameBytes(RunRows(*model, state, Tokens(261, 29)), Logits(261, 29)));
}

RUN_ON_EVERY_BACKEND(SameBits);

}  // namespace
}  // namespace deltafin
