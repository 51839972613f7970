// Every back end must give these bytes, on every platform. Saved prefixes and the ranks of a job
// rely on that. If a change alters a hash, raise kArithmeticVersion and kPinnedVersion.
//
// The tests also run on emulated processors and software GPUs, so they use few rows.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compute/arithmetic_version.h"
#include "io/checksum/checksum.h"
#include "measure/synth/synth.h"
#include "model/drafters/dspark.h"
#include "model/drafters/qwen.h"
#include "model/test_model.h"
#include "model/vision/vision_tower.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr int kPinnedVersion = 2;
static_assert(kArithmeticVersion == kPinnedVersion, "take the hashes again, on cpu:scalar");

std::string HashOfValues(std::span<const float> values) {
  EXPECT_FALSE(values.empty());
  return fmt::format("{:016x}", io::Checksum(std::as_bytes(values)));
}

void AppendValues(std::span<const float> values, std::vector<float>& all) {
  all.insert(all.end(), values.begin(), values.end());
}

class Pinned : public BackendTest {
 protected:
  // Of a prompt, and of single rows after it.
  static std::string HashOfLogits(const std::filesystem::path& checkpoint, size_t prompt_rows,
                                  const TestModelOptions& options = {}) {
    const auto model = LoadTestModel(GetParam(), checkpoint, options);
    SequenceState state = model->NewSequence();
    std::vector<float> logits = RunRows(*model, state, RandomTokens(prompt_rows, 1));
    for (const TokenId token : RandomTokens(2, 2))
      AppendValues(RunRows(*model, state, {&token, 1}), logits);
    return HashOfValues(logits);
  }

  // The build's own checkpoints of these shapes depend on numpy's version, so this makes others.
  // Their hashes therefore also change with what `synth` draws.
  static std::string HashOfShape(std::string_view name) {
    using nlohmann::json;
    json config = json::parse(measure::SyntheticK3Config({}));
    json& text = config["text_config"];
    text.update(json::parse(Slurp(fmt::format("tests/tools/shapes/{}.json", name)))["config"]);
    text["vocab_size"] = 259;
    text["num_key_value_heads"] = text["num_attention_heads"];
    json& linear = text["linear_attn_config"];
    for (int layer = 1; layer <= text["num_hidden_layers"].get<int>(); ++layer) {
      if (std::ranges::count(linear["kda_layers"].get<std::vector<int>>(), layer) == 0)
        linear["full_attn_layers"].push_back(layer);
    }
    const TempFolder folder;
    measure::WriteSyntheticCheckpoint(folder.path(), config.dump(), {});
    return HashOfLogits(folder.path(), 11);
  }

  static std::shared_ptr<const ModelFiles> FilesOf(std::string_view name) {
    return std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(GoldenPath(name)));
  }

  template <typename Drafter, typename Config>
  static Drafter OpenDrafter(std::string_view name, Backend& backend) {
    const auto files = FilesOf(name);
    return {std::get<Config>(ParseDrafterConfig(files->ReadText("config.json"), "config.json")),
            files, backend};
  }

  const std::filesystem::path k3 = GoldenPath("tiny-k3");
};

TEST_P(Pinned, TinyK3) { EXPECT_EQ(HashOfLogits(k3, 67), "c306361c9969931f"); }

TEST_P(Pinned, TinyK31) { EXPECT_EQ(HashOfLogits(TinyK31Path(), 67), "f9cc7664f0319572"); }

TEST_P(Pinned, TinyK3WithAPackedOrAPlainSpine) {
  for (const SpineForm spine : {SpineForm::kExact, SpineForm::kBf16})
    EXPECT_EQ(HashOfLogits(k3, 9, {.weights = {.spine = spine}}), "fee4fd389b1b0b53");
}

TEST_P(Pinned, TinyK3InTheLossyModes) {
  const TestModelOptions lossy = {
      .weights = {.spine = SpineForm::kInt8},
      .edit_catalog = [](Catalog& catalog) { catalog.config.mla.cache_type = CacheType::kBf16; }};
  EXPECT_EQ(HashOfLogits(k3, 21, lossy), "7ac838b25bff7be6");
}

TEST_P(Pinned, TinyLinearAcrossABlockOfTheCache) {
  EXPECT_EQ(HashOfLogits(GoldenPath("tiny-linear"), kCacheBlockPositions + 4), "054cfcff812f83e2");
}

TEST_P(Pinned, TinyModelsOfOtherDimensions) {
  EXPECT_EQ(HashOfShape("wide"), "8bf64e03e7113360");
  EXPECT_EQ(HashOfShape("large-head"), "4cc6443244a5d292");
  EXPECT_EQ(HashOfShape("many-heads"), "ed5d2f16e58f4f26");
}

// The image is shrunk, and laid over the chessboard.
TEST_P(Pinned, TinyTowerAndTheLogitsAfterAnImage) {
  image::Bitmap bitmap = {.size = {.width = 131, .height = 75},
                          .format = image::PixelFormat::kRgba};
  const std::vector<TokenId> noise = RandomTokens(bitmap.size.height * bitmap.row_bytes(), 3);
  bitmap.pixels.assign(noise.begin(), noise.end());
  const image::Patches patches = image::Preprocess(
      std::move(bitmap), image::ParsePreprocessConfig(Slurp(k3 / "preprocessor_config.json")));

  const auto model = LoadTestModel(GetParam(), k3);
  const size_t hidden = model->config().hidden;
  VisionTower tower(
      ParseVisionConfig(Slurp(k3 / "config.json"), "config.json").value_or(VisionConfig()),
      FilesOf("tiny-k3"), model->backend(), model->config().WidestRow());
  const size_t rows = patches.grid.patches() / 4;
  std::vector<float> embeddings(rows * hidden);
  tower.Encode(patches, embeddings, [](double /*share*/) {});
  EXPECT_EQ(HashOfValues(embeddings), "cae53aff293c30c6");

  SequenceState state = model->NewSequence();
  Segment segment = SegmentOf(state, RandomTokens(rows + 3, 4));
  for (size_t row = 0; row < rows; ++row)
    segment.rows[1 + row].embedding = std::span(embeddings).subspan(row * hidden, hidden);
  EXPECT_EQ(HashOfValues(model->model().Run({.segments = {segment}}).logits), "ed47a1179608b93b");
}

TEST_P(Pinned, TinyDsparksDraftsAndTheirTentativeRows) {
  const auto model = LoadTestModel(GetParam(), k3);
  Dspark dspark = OpenDrafter<Dspark, DsparkConfig>("tiny-dspark", model->backend());
  SequenceState state = model->NewSequence();
  const PassResult prompt = model->model().Run({.segments = {SegmentOf(state, RandomTokens(10, 5))},
                                                .tap_layers = dspark.config().tap_layers});
  const std::vector<std::span<const float>> taps(prompt.taps.begin(), prompt.taps.end());
  DraftCache cache;
  dspark.Observe(taps, 0, cache);
  constexpr TokenId kAnchor = 7;
  Dspark::Block block =
      dspark.Draft(kAnchor, state.length(), Dspark::kBlockRows, cache, model->model());
  EXPECT_EQ(HashOfValues(block.logits), "dfff5626d44671c4");
  EXPECT_EQ(HashOfValues(block.confidence_logits), "0ab5cdc7b5dd445a");

  block.tokens.insert(block.tokens.begin(), kAnchor);
  Segment segment = SegmentOf(state, block.tokens);
  segment.tentative = true;
  std::vector<float> logits = model->model().Run({.segments = {segment}}).logits;
  model->model().Commit(state, 3);
  AppendValues(RunRows(*model, state, RandomTokens(1, 6)), logits);
  EXPECT_EQ(HashOfValues(logits), "1c8b65049e17be03");
}

TEST_P(Pinned, TinyQwensDrafts) {
  const std::unique_ptr<Backend> backend =
      GetParam().make({.threads = 2, .memory = std::make_shared<Memory>(kGiB), .widest_row = 256});
  Qwen qwen = OpenDrafter<Qwen, QwenConfig>("tiny-qwen", *backend);
  const std::vector<TokenId> text = RandomTokens(23, 7);
  std::vector<float> logits;
  for (const size_t length : {21, 22, 23})
    AppendValues(qwen.NextLogits(std::span(text).first(length)), logits);
  EXPECT_EQ(HashOfValues(logits), "b4ff25f6b9f27870");
}

RUN_ON_EVERY_BACKEND(Pinned);

}  // namespace
}  // namespace deltafin
