#include "image/preprocess.h"

#include <gmock/gmock.h>

#include <numeric>

#include "support/errors.h"
#include "support/files.h"

namespace deltafin::image {
namespace {

using testing::ElementsAre;

// tiny-k3's config, with one piece of its text replaced.
PreprocessConfig ParseEdited(std::string_view from, std::string_view to) {
  std::string text = Slurp(GoldenPath("tiny-k3/preprocessor_config.json"));
  return ParsePreprocessConfig(text.replace(text.find(from), from.size(), to));
}

TEST(PreprocessConfig, DefaultsToTheReleasedValues) {
  SKIP_WITHOUT_RELEASED_FILES();
  EXPECT_EQ(ParsePreprocessConfig(Slurp(ReleasedPath("preprocessor_config.json"))),
            PreprocessConfig{});
}

TEST(PreprocessConfig, ReadsEverySetting) {
  const PreprocessConfig expected = {.patch_size = 16,
                                     .merge_size = 3,
                                     .patch_limit = 100,
                                     .side_patch_limit = 20,
                                     .mean = {0, 0.25, 1},
                                     .deviation = {1, 2, 0.125},
                                     .chessboard = {5, 100, 240}};
  EXPECT_EQ(ParsePreprocessConfig(R"({"media_proc_cfg": {
      "patch_size": 16, "merge_kernel_size": 3, "in_patch_limit": 100,
      "patch_limit_on_one_side": 20, "image_mean": [0, 0.25, 1], "image_std": [1, 2, 0.125],
      "transparent_bg_fill_stage": "after_resize",
      "transparent_bg_config": {
        "pattern": "chessboard", "chessboard_square_size": 5, "chessboard_white_value": 240,
        "chessboard_gray_value": 100, "chessboard_square_on_top_left": false}}})"),
            expected);
}

TEST(PreprocessConfig, RefusesOtherVariants) {
  const auto is_refused = [](const char* from, const char* to, const char* phrase) {
    return FailsWith(ErrorKind::kUnsupported, {phrase}, [&] { ParseEdited(from, to); });
  };
  EXPECT_TRUE(is_refused("null", "256", "fixed_output_tokens is 256"));
  EXPECT_TRUE(is_refused("after_resize", "before_resize", "before_resize"));
  EXPECT_TRUE(is_refused("\"chessboard\"", "\"white\"", "pattern is \"white\""));
  EXPECT_TRUE(is_refused("transparent_bg_config", "other", "transparent_bg_config is missing"));
}

TEST(PreprocessConfig, RefusesDamage) {
  const auto is_refused = [](const char* from, const char* to, const char* phrase) {
    return FailsWith(ErrorKind::kCorrupt, {phrase}, [&] { ParseEdited(from, to); });
  };
  EXPECT_TRUE(is_refused("{", "", "not valid JSON"));
  EXPECT_TRUE(is_refused("media_proc_cfg", "other", "lacks media_proc_cfg"));
  EXPECT_TRUE(is_refused("14", "0", "patch_size is 0"));
  EXPECT_TRUE(is_refused("180", "256", "gray_value is 256"));
  EXPECT_TRUE(is_refused("true", "1", "true or false"));
  EXPECT_TRUE(is_refused("0.5,", "", "image_mean"));
  EXPECT_TRUE(is_refused("\"image_std\": [\n      0.5", "\"image_std\": [0", "image_std"));
}

TEST(Preprocess, PadsSmallImagesAndShrinksLargeOnes) {
  EXPECT_EQ(GridOf({1, 1}, {}), (PatchGrid{2, 2}));
  EXPECT_EQ(GridOf({29, 28}, {}), (PatchGrid{2, 4}));
  EXPECT_EQ(GridOf({1920, 1080}, {}), (PatchGrid{78, 138}));
  EXPECT_EQ(GridOf({8000, 6000}, {}), (PatchGrid{222, 296}));
  EXPECT_EQ(GridOf({1, 60000}, {}), (PatchGrid{512, 2}));
  EXPECT_EQ(GridOf({14336, 280}, {}), (PatchGrid{10, 512}));
}

TEST(Preprocess, ShowsTheConfiguredChessboardAndPadsWithBlack) {
  const Bitmap clear = {
      .size = {3, 1}, .format = PixelFormat::kGreyAlpha, .pixels = {9, 0, 9, 0, 9, 0}};
  const Patches patches =
      Preprocess(clear, {.patch_size = 1, .chessboard = {.square_size = 2, .top_left_value = 7}});
  std::vector<uint8_t> expected = {7, 7, 7, 7, 7, 7, 180, 180, 180};
  expected.resize(2 * 4 * 3);
  EXPECT_EQ(patches.pixels, expected);
}

TEST(Preprocess, NormalisesEachChannelByItsOwnValues) {
  const Patches patches =
      Preprocess({.size = {1, 1}, .pixels = {255, 0, 255}},
                 {.patch_size = 1, .mean = {0, 0.25, 0.5}, .deviation = {2, 0.5, 0.125}});
  std::vector<float> values(3);
  patches.Fill(0, 1, values);
  EXPECT_THAT(values, ElementsAre(0.5, -0.5, 4));
}

TEST(Preprocess, FillsAnyRunOfPatches) {
  Bitmap image = {.size = {8, 4}, .pixels = std::vector<uint8_t>(8 * 4 * 3)};
  std::iota(image.pixels.begin(), image.pixels.end(), 0);
  const Patches patches = Preprocess(image, {.patch_size = 2});
  std::vector<float> all(8 * 12);
  patches.Fill(0, 8, all);
  std::vector<float> some(3 * 12);
  patches.Fill(3, 3, some);
  EXPECT_EQ(some, std::vector<float>(all.begin() + 3 * 12, all.begin() + 6 * 12));
}

}  // namespace
}  // namespace deltafin::image
