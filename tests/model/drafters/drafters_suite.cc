#include <fmt/format.h>

#include <algorithm>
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

}  // namespace
}  // namespace deltafin
