#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "model/drafters/dspark.h"
#include "model/drafters/qwen.h"
#include "model/golden.h"
#include "model/test_model.h"
#include "support/files.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr double kTolerance = 1e-4;

template <typename Model, typename Config>
Model Open(const fs::path& folder, Backend& backend) {
  const auto files = std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(folder));
  return {std::get<Config>(ParseDrafterConfig(files->ReadText("config.json"), "config")), files,
          backend};
}

// The embedding and the head that the golden DSpark was run with.
class GoldenEnds final : public ModelEnds {
 public:
  GoldenEnds(Backend& backend, std::vector<float> embedding, const std::vector<float>& head,
             size_t hidden)
      : backend_(backend),
        embedding_(std::move(embedding)),
        shape_{Encoding::kBf16, head.size() / hidden, hidden},
        head_(backend.pool().Allocate(shape_.bytes(), "")) {
    const Buffer staging = backend.ram().Allocate(shape_.bytes(), "");
    std::ranges::transform(head, reinterpret_cast<uint16_t*>(staging.data()), FloatToBf16);
    const UploadPart part = {{staging.data(), shape_.bytes()}, head_.data()};
    backend.Upload({&part, 1});
  }

  void Embed(std::span<const TokenId> tokens, Rows out) override {
    for (size_t row = 0; row < tokens.size(); ++row) {
      backend_.Write(std::span(embedding_).subspan(tokens[row] * out.width, out.width),
                     out.Slice(row, 1));
    }
  }
  void ApplyHead(Rows x, Rows logits) override {
    backend_.MatMul({shape_, head_.data(), nullptr, &backend_.pool()}, x, logits);
  }

 private:
  Backend& backend_;
  std::vector<float> embedding_;
  MatrixShape shape_;
  Buffer head_;
};

class DrafterModels : public BackendTest {
 protected:
  std::unique_ptr<Backend> backend =
      GetParam().make({.threads = 2, .memory = std::make_shared<Memory>(kGiB), .widest_row = 256});
};

TEST_P(DrafterModels, DsparkGivesTheGoldenCases) {
  const fs::path folder = GoldenPath("tiny-dspark");
  const auto vector = [&](const std::string& name) {
    return ReadFloats(folder / "vectors.safetensors", name);
  };
  Dspark dspark = Open<Dspark, DsparkConfig>(folder, *backend);
  const DsparkConfig& config = dspark.config();
  EXPECT_TRUE(Within(config.frequencies, vector("inv_freq"), 1e-7));
  GoldenEnds ends(*backend, ReadFloats(folder / "model.safetensors", "embed_tokens.weight"),
                  vector("lm_head"), config.hidden);
  const std::vector<float> joined = vector("taps");
  std::vector<std::vector<float>> taps(config.tap_layers.size());
  for (size_t i = 0; i < joined.size(); ++i)
    taps[i / config.hidden % taps.size()].push_back(joined[i]);

  // One cache grows through all cases, so each block's own entries must give way to the true ones.
  DraftCache cache;
  size_t observed = 0;
  size_t cases = 0;
  std::istringstream lines(Slurp(folder / "cases.jsonl"));
  for (std::string line; std::getline(lines, line); ++cases) {
    SCOPED_TRACE(line);
    const size_t length = NumbersAt(line, "/context_length")[0];
    std::vector<std::span<const float>> more;
    more.reserve(taps.size());
    for (const std::vector<float>& tap : taps)
      more.push_back(
          std::span(tap).first(length * config.hidden).subspan(observed * config.hidden));
    dspark.Observe(more, std::exchange(observed, length), cache);
    const Dspark::Block block =
        dspark.Draft(NumbersAt(line, "/anchor")[0], length, Dspark::kBlockRows, cache, ends);
    EXPECT_EQ(block.tokens, NumbersAt(line, "/drafts"));
    EXPECT_TRUE(Within(block.logits, vector(fmt::format("{}.logits", cases)), kTolerance));
    EXPECT_TRUE(Within(block.confidence_logits, vector(fmt::format("{}.confidence_logits", cases)),
                       kTolerance));
  }
  EXPECT_EQ(cases, 4);
  for (const size_t layer : {0, 4}) {
    const Rows part = cache.Part(dspark.cache_shape(), 0, observed).Slice(layer, 1);
    std::vector<float> entries(part.width);
    backend->Read(part, entries);
    EXPECT_TRUE(Within(entries, vector(fmt::format("cache.{}", layer)), kTolerance));
  }
}

// K3.1's kind of DSpark. It borrows tiny-k3's embedding and head, which are also tiny-k31's.
class WindowedDspark : public BackendTest {
 protected:
  static std::vector<float> Expected(const std::string& name) {
    return ReadFloats(ReferenceDspark() / "blocks.safetensors", name);
  }
  static void Observe(Dspark& dspark, size_t first, size_t end, DraftCache& cache,
                      size_t shift = 0) {
    const size_t hidden = dspark.config().hidden;
    std::vector<std::vector<float>> taps;
    for (const size_t layer : dspark.config().tap_layers) {
      const std::vector<float> sums = Expected(fmt::format("sums.{}", layer));
      taps.emplace_back(sums.data() + first * hidden, sums.data() + end * hidden);
    }
    dspark.Observe(std::vector<std::span<const float>>(taps.begin(), taps.end()), shift + first,
                   cache);
  }
  Dspark::Block DraftCase(Dspark& drafter, size_t index, DraftCache& cache, size_t most = 7) {
    return drafter.Draft(anchors[index], lengths[index], most, cache, model->model());
  }

  const std::string cases = Slurp(ReferenceDspark() / "blocks.json");
  const std::vector<TokenId> lengths = NumbersAt(cases, "/context_lengths");
  const std::vector<TokenId> anchors = NumbersAt(cases, "/anchors");
  std::unique_ptr<LoadedModel> model = LoadTestModel(GetParam(), GoldenPath("tiny-k3"));
  Dspark dspark = Open<Dspark, DsparkConfig>(ReferenceDspark(), model->backend());
};

TEST_P(WindowedDspark, GivesTheReferencesBlocksAndKeepsOnlyItsWindow) {
  // The model itself gives the first case's taps.
  SequenceState state = model->NewSequence();
  const PassResult prompt =
      model->model().Run({.segments = {SegmentOf(state, NumbersAt(cases, "/prompt_ids"))},
                          .tap_layers = dspark.config().tap_layers});
  DraftCache cache;
  dspark.Observe(std::vector<std::span<const float>>(prompt.taps.begin(), prompt.taps.end()), 0,
                 cache);
  std::vector<size_t> held;
  for (size_t index = 0; index < lengths.size(); ++index) {
    SCOPED_TRACE(lengths[index]);
    if (index > 0) Observe(dspark, lengths[index - 1], lengths[index], cache);
    const Dspark::Block block = DraftCase(dspark, index, cache);
    EXPECT_TRUE(
        Within(block.logits, Expected(fmt::format("{}.logits", lengths[index])), kTolerance));
    EXPECT_TRUE(Within(block.confidence_logits,
                       Expected(fmt::format("{}.confidence_logits", lengths[index])), kTolerance));
    const std::vector<float> fewer = DraftCase(dspark, index, cache, 2).logits;
    EXPECT_TRUE(SameBytes(fewer, std::span(block.logits).first(2 * dspark.config().vocab)));
    held.push_back(cache.blocks().size());
  }
  EXPECT_EQ(held, (std::vector<size_t>{1, 2, 2, 3, 3, 2, 2}));
}

TEST_P(WindowedDspark, ACopyFromTheMiddleOfAPassHasItsOwnWindow) {
  DraftCache cache;
  Observe(dspark, 0, lengths.back(), cache);
  for (const size_t index : {1, 5, 6}) {
    DraftCache copy = cache.UpTo(lengths[index]);
    EXPECT_EQ(copy.blocks().size(), 2);
    EXPECT_TRUE(Within(DraftCase(dspark, index, copy).logits,
                       Expected(fmt::format("{}.logits", lengths[index])), kTolerance));
  }
}

// RoPE's scores depend on distances alone, so what follows a gap is like the start of a text.
TEST_P(WindowedDspark, AttentionStopsAtAGap) {
  constexpr size_t kShift = 20;
  DraftCache cache;
  Observe(dspark, 0, kShift - 1, cache);
  Observe(dspark, 0, lengths[1], cache, kShift);
  const Dspark::Block block =
      dspark.Draft(anchors[1], kShift + lengths[1], 7, cache, model->model());
  EXPECT_TRUE(Within(block.logits, Expected(fmt::format("{}.logits", lengths[1])), 1e-3));
}

TEST_P(WindowedDspark, AGapInALongContextCostsNoMoreThanTheWindow) {
  constexpr size_t kPosition = 1'000'100;
  MemoryPool& pool = model->backend().pool();
  DraftCache cache;
  Observe(dspark, 0, 5, cache);
  const size_t block_bytes = pool.Footprint(dspark.cache_shape().block_bytes());
  EXPECT_EQ(cache.GrowthBytes(dspark.cache_shape(), pool, kPosition, kPosition + 7),
            2 * block_bytes);
  EXPECT_EQ(dspark.Draft(3, kPosition, 7, cache, model->model()).tokens.size(), 7);
  const size_t used = pool.used_bytes();
  cache = {};
  EXPECT_EQ(used - pool.used_bytes(), 2 * block_bytes);
}

TEST_P(WindowedDspark, WithoutAConfidenceHeadADraftsChanceIsItsProbability) {
  DsparkConfig config = dspark.config();
  config.confidence_inputs = 0;
  Dspark headless(config,
                  std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(ReferenceDspark())),
                  model->backend());
  DraftCache cache;
  Observe(headless, 0, lengths[0], cache);
  const Dspark::Block block = DraftCase(headless, 0, cache, 1);
  double total = 0;
  for (const float logit : block.logits) total += std::exp(logit);
  EXPECT_NEAR(1 / (1 + std::exp(-block.confidence_logits[0])),
              std::exp(block.logits[block.tokens[0]]) / total, 1e-5);
}

TEST_P(DrafterModels, QwenGivesWhatTransformersDoesAndKeepsItsCache) {
  const fs::path folder = GoldenPath("tiny-qwen");
  const std::string expected = Slurp(folder / "expected.json");
  const size_t before = backend->pool().used_bytes();
  Qwen qwen = Open<Qwen, QwenConfig>(folder, *backend);
  std::vector<TokenId> text = NumbersAt(expected, "/prompt_ids");
  const size_t prompt_size = text.size();
  const size_t promised = qwen.BytesToRun(prompt_size);

  std::vector<float> logits;
  for (const size_t position : NumbersAt(expected, "/logit_positions")) {
    std::ranges::copy(qwen.NextLogits(std::span(text).first(position + 1)),
                      std::back_inserter(logits));
  }
  EXPECT_TRUE(Within(logits, ReadGoldenFloats(folder, "logits"), kTolerance));
  EXPECT_EQ(qwen.computed_rows(), prompt_size);
  EXPECT_EQ(backend->pool().used_bytes() - before, promised);

  std::vector<TokenId> other = text;
  other[prompt_size - 3] ^= 1;
  qwen.NextLogits(other);
  logits.clear();
  const std::vector<TokenId> greedy = NumbersAt(expected, "/greedy_ids");
  for (const TokenId token : greedy) {
    const std::vector<float> next = qwen.NextLogits(text);
    text.push_back(static_cast<TokenId>(std::ranges::max_element(next) - next.begin()));
    EXPECT_EQ(text.back(), token);
    logits.insert(logits.end(), next.begin(), next.end());
  }
  EXPECT_TRUE(Within(logits, ReadGoldenFloats(folder, "greedy_logits"), kTolerance));
  EXPECT_EQ(qwen.computed_rows(), prompt_size + 3 + 3 + greedy.size() - 1);
  EXPECT_TRUE(qwen.Unload());
  EXPECT_EQ(backend->pool().used_bytes(), before);
}

TEST_P(DrafterModels, WeightsThatAreLoadedInPartsAreTheSame) {
  const auto files =
      std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(GoldenPath("tiny-qwen")));
  const std::vector<DenseTensor> tensors = DenseMlp::ListTensors("model.layers.0.", 64, 96);
  DenseWeights whole(files, tensors, *backend);
  DenseWeights parts(files, tensors, *backend, 13'000);  // Room for one matrix and the norms.
  whole.Load("");
  const size_t before = backend->pool().used_bytes();
  parts.Load("");
  EXPECT_EQ(backend->pool().used_bytes() - before, parts.bytes());
  for (const DenseTensor& tensor : tensors) {
    if (tensor.shape.size() == 1) continue;
    for (const size_t row : {size_t{0}, tensor.shape[0] - 1})
      EXPECT_EQ(parts.Row(tensor.name, row), whole.Row(tensor.name, row)) << tensor.name;
  }
}

RUN_ON_EVERY_BACKEND(DrafterModels);
RUN_ON_EVERY_BACKEND(WindowedDspark);

}  // namespace
}  // namespace deltafin
