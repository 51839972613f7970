// A saved prefix is reused by any run with the same arithmetic version, so no result may change a
// bit while that version stays.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "compute/arithmetic_version.h"
#include "io/checksum/checksum.h"
#include "model/test_model.h"
#include "model/vision/vision_tower.h"
#include "support/files.h"

namespace deltafin {
namespace {

struct PinnedBits {
  std::string_view arithmetic;
  std::string_view k3, linear, lossy, tower;
};

// If a change alters these hashes, raise kArithmeticVersion and replace the whole table.
constexpr int kPinnedVersion = 1;
constexpr auto kPinnedBits = std::to_array<PinnedBits>({
    {"AVX-512", "b9e5ace41dabcc41", "c8e7909ba403aaa5", "9f1463c4b72af0f2", "e946068e51fdf680"},
    {"AVX2", "494bad0041e62593", "b5f43ff6e2d51681", "97a1ad66b11a29f3", "c9b8f208de2654d5"},
    {"SSE4", "8ab37d979ad9a2e0", "c85f36cc11ef1152", "fe17b9101efab43e", "537685b75a38d9d7"},
    {"NEON", "8358148b9b5db948", "22732ebd21194a7a", "d0c85230044f0cd1", "af508cceff9e384c"},
    {"scalar", "4a5f39acdc01a6e2", "55e9bafb8c8105fa", "bf20b7b2c7556a70", "9ce95d87bbea1b29"},
    {"NVIDIA H200", "1e01a41bc75360dd", "c1d9a4efe67fdce4", "908e2ac3ea8c2b6c", "53f950e3576deb27"},
});

std::string HashOfValues(std::span<const float> values) {
  return fmt::format("{:016x}", io::Checksum(std::as_bytes(values)));
}

class Pinned : public BackendTest {
 protected:
  void SetUp() override {
    ASSERT_EQ(kArithmeticVersion, kPinnedVersion);
#ifndef __GLIBC__
    GTEST_SKIP() << "the hashes were taken with glibc's exp, sin and cos";
#endif
    const std::string arithmetic = GetParam().name;
    const auto* const found = std::ranges::find(kPinnedBits, arithmetic, &PinnedBits::arithmetic);
    if (found == kPinnedBits.end()) GTEST_SKIP() << "no hashes were taken on " << arithmetic;
    pinned = *found;
  }

  // The prompt crosses a block of the attention cache, and single rows follow it.
  static std::string HashOfLogits(std::string_view name, const TestModelOptions& options = {}) {
    const auto model = LoadTestModel(GetParam(), GoldenPath(name), options);
    SequenceState state = model->NewSequence();
    std::vector<float> logits = RunRows(*model, state, RandomTokens(260, 1));
    for (const TokenId token : RandomTokens(3, 2)) {
      std::ranges::copy(RunRows(*model, state, {&token, 1}), std::back_inserter(logits));
    }
    return HashOfValues(logits);
  }

  PinnedBits pinned;
};

TEST_P(Pinned, TinyK3) { EXPECT_EQ(HashOfLogits("tiny-k3"), pinned.k3); }

TEST_P(Pinned, TinyLinear) { EXPECT_EQ(HashOfLogits("tiny-linear"), pinned.linear); }

TEST_P(Pinned, TinyK3InTheLossyModes) {
  const TestModelOptions lossy = {
      .weights = {.spine = SpineForm::kInt8},
      .edit_catalog = [](Catalog& catalog) { catalog.config.mla.cache_type = CacheType::kBf16; }};
  EXPECT_EQ(HashOfLogits("tiny-k3", lossy), pinned.lossy);
}

TEST_P(Pinned, TinyTower) {
  const std::filesystem::path folder = GoldenPath("tiny-k3");
  const auto model = LoadTestModel(GetParam(), folder);
  const VisionConfig config =
      ParseVisionConfig(Slurp(folder / "config.json"), "config.json").value_or(VisionConfig());
  image::Patches patches = {
      .grid = {6, 4},
      .config = image::ParsePreprocessConfig(Slurp(folder / "preprocessor_config.json"))};
  const std::vector<TokenId> noise =
      RandomTokens(image::PaddedBytes(patches.grid, patches.config), 3);
  patches.pixels.assign(noise.begin(), noise.end());

  VisionTower tower(config, std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(folder)),
                    model->backend(), model->config().WidestRow());
  std::vector<float> rows(patches.grid.patches() / 4 * model->config().hidden);
  tower.Encode(patches, rows, [](double /*share*/) {});
  EXPECT_EQ(HashOfValues(rows), pinned.tower);
}

RUN_ON_EVERY_BACKEND(Pinned);

}  // namespace
}  // namespace deltafin
