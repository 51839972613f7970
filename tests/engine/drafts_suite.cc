#include <fmt/format.h>

#include <array>

#include "draft/open_drafters.h"
#include "engine/recording.h"
#include "engine/requests.h"
#include "model/golden.h"
#include "support/faulty_disk.h"
#include "text/requests.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Knows each sequence's text. Its nth proposal is right for `right_for(n)` drafts and then wrong.
class Oracle final : public draft::Drafter {
 public:
  Oracle(std::vector<std::vector<TokenId>> texts, std::function<size_t(size_t)> right_for)
      : texts_(std::move(texts)), right_for_(std::move(right_for)) {}

  std::string name() const override { return "the oracle"; }
  draft::Proposal Propose(const draft::DraftText& text) override {
    const std::vector<TokenId>& truth = texts_[text.sequence % texts_.size()];
    const size_t right = right_for_(proposals_++);
    draft::Proposal proposal;
    for (size_t i = 0; i < text.most; ++i) {
      const size_t at = text.tokens.size() + i;
      proposal.push_back({(at < truth.size() ? truth[at] : 0) ^ (i == right ? 1 : 0), 0.9});
    }
    return proposal;
  }

 private:
  std::vector<std::vector<TokenId>> texts_;
  std::function<size_t(size_t)> right_for_;
  size_t proposals_ = 0;
};

TestEngine WithOracle(std::unique_ptr<LoadedModel> model, Oracle oracle, size_t width,
                      size_t parallel = 1) {
  draft::Drafters drafters;
  drafters.push_back(std::make_unique<Oracle>(std::move(oracle)));
  draft::Drafting drafting(std::move(drafters), {.mode = draft::DraftMode::kLookup, .width = width},
                           draft::SettingOf(*model));
  return TestEngine(std::move(model), parallel, std::move(drafting));
}

void ExpectSame(const Recording& drafted, const Recording& plain) {
  EXPECT_EQ(drafted.result.tokens, plain.result.tokens);
  EXPECT_EQ(drafted.result.ending, plain.result.ending);
  EXPECT_TRUE(SameBytes(drafted.logits, plain.logits));
}

class Drafts : public BackendTest {
 protected:
  TestEngine Mini(draft::DraftOptions draft, bool saves = false) const {
    return {LoadTestModel(GetParam(), MiniPath("")),
            {.model = MiniPath(""),
             .draft = std::move(draft),
             .parallel = 4,
             .cache_dir = cache.path(),
             .no_prefix_cache = !saves}};
  }
  std::vector<TokenId> TextOf(const GenerateRequest& request) {
    return Joined(request.prompt, plain.Generate(request).tokens);
  }

  TempFolder cache;
  TestEngine plain{LoadEndless(GetParam())};
};

TEST_P(Drafts, AWrongDraftAtAnyPlaceChangesNoBit) {
  constexpr size_t kWidth = 7;
  // It crosses the end of a cache block.
  for (const double temperature : {0.0, 1.0}) {
    const GenerateRequest request = {.prompt = RandomTokens(240, 1),
                                     .max_new = 1 + 2 * 36,
                                     .sampling = {.temperature = temperature, .seed = 5}};
    TestEngine engine =
        WithOracle(LoadEndless(GetParam()),
                   {{TextOf(request)}, [](size_t n) { return n % (kWidth + 1); }}, kWidth);
    const Recording drafted = RunAndRecord(engine, request);
    ExpectSame(drafted, RunAndRecord(plain, request));
    EXPECT_EQ(drafted.result.accepted, 2 * 28);
    EXPECT_EQ(engine.Stats().passes, 1 + 2 * 8);
  }
}

TEST_P(Drafts, SixtyFourRowsAreTakenBackToAnyOfThem) {
  const GenerateRequest request = {.prompt = RandomTokens(5, 2), .max_new = 66};
  const Recording expected = RunAndRecord(plain, request);
  // Each request's first pass is as wide as can be, and it ends two tokens later.
  size_t right = 0;
  TestEngine probing =
      WithOracle(LoadEndless(GetParam()), {{TextOf(request)}, [&](size_t /*n*/) { return right; }},
                 draft::kMostDrafts);
  for (; right <= draft::kMostDrafts; ++right) {
    std::vector<float> logits;
    GenerateRequest brief = request;
    brief.on_token = [&](TokenId /*token*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
      return logits.size() / row.size() < right + 3;
    };
    const uint64_t passes = probing.Stats().passes;
    probing.Generate(brief);
    ASSERT_TRUE(SameBytes(logits, std::span(expected.logits).first(logits.size()))) << right;
    ASSERT_EQ(probing.Stats().passes - passes, 3) << right;
  }
}

TEST_P(Drafts, TheTextEndsWhereItWouldHave) {
  const GenerateRequest endless = {.prompt = RandomTokens(5, 3), .max_new = 40};
  const std::vector<TokenId> text = TextOf(endless);
  const auto always = [](size_t /*n*/) { return SIZE_MAX; };
  TestEngine engine = WithOracle(LoadEndless(GetParam()), {{text}, always}, 4);
  for (size_t limit = 1; limit < 9; ++limit) {
    const GenerateRequest request = {.prompt = endless.prompt, .max_new = limit};
    ExpectSame(RunAndRecord(engine, request), RunAndRecord(plain, request));
  }
  for (const auto& edit : std::array<std::function<void(Catalog&)>, 2>{
           [](Catalog& catalog) { catalog.config.context = 13; },
           [&](Catalog& catalog) { catalog.config.stop_ids = {text[8]}; }}) {
    TestEngine drafting = WithOracle(LoadEndless(GetParam(), {.context = 13, .edit_catalog = edit}),
                                     {{text}, always}, 7);
    TestEngine other(LoadEndless(GetParam(), {.context = 13, .edit_catalog = edit}));
    const Recording drafted = RunAndRecord(drafting, endless);
    ExpectSame(drafted, RunAndRecord(other, endless));
    EXPECT_LT(drafted.result.tokens.size(), 10);
  }
}

TEST_P(Drafts, OnlyKeptRowsReportTheirRoutes) {
  const auto trace = [](TestEngine& engine, GenerateRequest request) {
    std::vector<size_t> numbers;
    request.on_route = [&](size_t position, size_t layer, std::span<const uint32_t> experts) {
      numbers.insert(numbers.end(), {position, layer});
      numbers.insert(numbers.end(), experts.begin(), experts.end());
    };
    engine.Generate(request);
    return numbers;
  };
  const GenerateRequest request = {.prompt = RandomTokens(5, 4), .max_new = 20};
  TestEngine engine =
      WithOracle(LoadEndless(GetParam()), {{TextOf(request)}, [](size_t n) { return n; }}, 5);
  EXPECT_EQ(trace(engine, request), trace(plain, request));
}

TEST_P(Drafts, RequestsInCompanyOrShortOfMemoryGetTheSameBits) {
  std::vector<GenerateRequest> requests;
  std::vector<std::vector<TokenId>> texts;
  for (size_t i = 0; i < 4; ++i) {
    requests.push_back({.prompt = RandomTokens(3 + i, i),
                        .max_new = 12 + 5 * i,
                        .sampling = {.temperature = i % 2 * 1.0, .seed = i}});
    texts.push_back(TextOf(requests.back()));
  }
  for (const TestModelOptions& options : {TestModelOptions(), {.spine_share = 0.0, .rows = 8}}) {
    TestEngine engine = WithOracle(LoadEndless(GetParam(), options),
                                   {texts, [](size_t n) { return n % 5; }}, 20, 3);
    std::array<Recording, 4> all;
    for (size_t i = 0; i < all.size(); ++i) all[i].Submit(engine, requests[i]);
    Drain(engine);
    for (size_t i = 0; i < all.size(); ++i) ExpectSame(all[i], RunAndRecord(plain, requests[i]));
    EXPECT_GT(engine.Stats().accepted, 0);
  }
}

TEST_P(Drafts, APassThatFailsIsTriedAgainWithoutItsDrafts) {
  const GenerateRequest request = {.prompt = RandomTokens(5, 5), .max_new = 8};
  DiskFaults faults;
  const auto fail_first = [&](size_t n) {
    if (n == 0) faults.reads_until_failure = 3;
    return SIZE_MAX;
  };
  const auto wrap = [&](std::unique_ptr<io::Disk> disk) {
    return MakeFaultyDisk(std::move(disk), faults);
  };
  TestEngine engine =
      WithOracle(LoadEndless(GetParam(), {.weights = {.expert_cache_bytes = 0}, .wrap_disk = wrap}),
                 {{TextOf(request)}, fail_first}, 3);
  Recording drafted;
  drafted.Submit(engine, request);
  engine.Step();
  engine.Step();
  EXPECT_EQ(engine.Stats().passes, 1);
  faults.reads_until_failure = DiskFaults::kNever;
  Drain(engine);
  ExpectSame(drafted, RunAndRecord(plain, request));
}

TEST_P(Drafts, GrammarsAndPenaltiesSeeEachToken) {
  const text::Tokenizer tokenizer = text::Tokenizer::Load(MiniPath(""));
  text::ChatRequest chat = text::ParseChatRequest(
      R"({"messages": [{"role": "user", "content": "What is the capital of France?"}],
      "max_tokens": 70, "frequency_penalty": 1.5, "temperature": 0.8, "seed": 1, "response_format": {"type": "json_schema",
      "json_schema": {"schema": {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}}}})");
  const GenerateRequest request = PrepareRequest({&tokenizer, ImageIntake(MiniPath(""))}, chat);
  TestEngine off = Mini({draft::DraftMode::kOff});
  const Recording expected = RunAndRecord(off, request);
  EXPECT_NE(tokenizer.Decode(expected.result.tokens).find("city"), std::string::npos);
  TestEngine oracle = WithOracle(
      LoadTestModel(GetParam(), MiniPath("")),
      {{Joined(request.prompt, expected.result.tokens)}, [](size_t n) { return n % 6; }}, 7);
  ExpectSame(RunAndRecord(oracle, request), expected);
  for (const draft::DraftOptions& options : {draft::DraftOptions{draft::DraftMode::kDspark},
                                             {draft::DraftMode::kLookup},
                                             {draft::DraftMode::kQwen, GoldenPath("tiny-qwen")}}) {
    TestEngine engine = Mini(options);
    ExpectSame(RunAndRecord(engine, request), expected);
    EXPECT_GT(engine.Stats().drafted, 0);
  }
}

TEST_P(Drafts, TheMiniaturesDsparkIsAcceptedAsOftenAsInItsTraining) {
  TestEngine engine = Mini({draft::DraftMode::kDspark});
  const std::vector<MiniCase> cases = ReadMiniCases();
  for (const MiniCase& each : cases) {
    EXPECT_EQ(engine.Generate({.prompt = each.prompt, .max_new = 500}).tokens, each.greedy_ids)
        << each.name;
  }
  const EngineStats stats = engine.Stats();
  const double mean = static_cast<double>(stats.accepted) / (stats.passes - cases.size());
  RecordProperty("accepted", std::to_string(mean));
  EXPECT_NEAR(mean, 6.40, 0.1);
}

TEST_P(Drafts, DsparksCacheComesBackWithASavedPrefix) {
  std::vector<TokenId> prompt;
  for (const MiniCase& each : ReadMiniCases()) {
    if (each.prompt.size() > prompt.size()) prompt = each.prompt;
  }
  const GenerateRequest whole = {.prompt = prompt, .max_new = 40};
  const Recording fresh = [&] {
    TestEngine engine = Mini({draft::DraftMode::kDspark});
    return RunAndRecord(engine, whole);
  }();
  const auto expect_as_fresh = [&](TestEngine& engine, size_t cached) {
    const Recording again =
        RunAndRecord(engine, {.prompt = prompt, .max_new = 40, .saves_ends = false});
    ExpectSame(again, fresh);
    EXPECT_EQ(again.result.cached_tokens, cached);
    return again.result.accepted == fresh.result.accepted &&
           again.result.drafted == fresh.result.drafted;
  };
  const size_t most = prompt.size() - 2;
  TestEngine first = Mini({draft::DraftMode::kDspark}, true);
  first.Generate({.prompt = prompt, .max_new = 1, .save_at = {most}, .saves_ends = false});
  EXPECT_TRUE(expect_as_fresh(first, most));
  TestEngine restarted = Mini({draft::DraftMode::kDspark}, true);
  EXPECT_TRUE(expect_as_fresh(restarted, most));

  TestEngine other = Mini({draft::DraftMode::kOff}, true);
  expect_as_fresh(other, most);

  ASSERT_GT(most, kCacheBlockPositions);
  const std::string own_blocks = fmt::format("{:016x}-", other.Maker().Signature());
  for (const fs::directory_entry& file : fs::directory_iterator(cache / "prefixes")) {
    const std::string name = file.path().filename().string();
    if (name.ends_with(".block") && !name.starts_with(own_blocks)) Spit(file, "damaged");
  }
  TestEngine without = Mini({draft::DraftMode::kDspark}, true);
  EXPECT_FALSE(expect_as_fresh(without, most));
}

RUN_ON_EVERY_BACKEND(Drafts);

}  // namespace
}  // namespace deltafin
