#include <algorithm>

#include "format/config/config_section.h"
#include "image/preprocess.h"

namespace deltafin::image {
namespace {

std::array<float, 3> ReadChannels(const Section& settings, const char* key, double least,
                                  double most) {
  std::array<float, 3> channels{};
  std::ranges::copy(settings.Numbers(key, channels.size(), least, most), channels.begin());
  return channels;
}

Chessboard ReadChessboard(const Section& settings) {
  settings.Require("transparent_bg_fill_stage", "after_resize");
  if (!settings.Has("transparent_bg_config")) {
    settings.Unsupported("transparent_bg_config", "a chessboard");
  }
  const Section background = settings.Child("transparent_bg_config");
  background.Require("pattern", "chessboard");
  Chessboard board;
  board.square_size = background.Count("chessboard_square_size", 1, kMaxImageSide);
  board.top_left_value = background.Count("chessboard_white_value", 0, 255);
  board.other_value = background.Count("chessboard_gray_value", 0, 255);
  if (!background.RequiredFlag("chessboard_square_on_top_left")) {
    std::swap(board.top_left_value, board.other_value);
  }
  return board;
}

}  // namespace

PreprocessConfig ParsePreprocessConfig(std::string_view json_text) {
  const std::string source = "preprocessor_config.json";
  const nlohmann::json file = ParseObject(json_text, source);
  const Section settings = Section(file, source, "Kimi K3").Child("media_proc_cfg");
  settings.RequireIfPresent("fixed_output_tokens", nullptr);
  // The upper bounds are far above any real model's, and keep sizes from overflowing.
  return {.patch_size = settings.Count("patch_size", 1, 256),
          .merge_size = settings.Count("merge_kernel_size", 1, 16),
          .patch_limit = settings.Count("in_patch_limit", 1, 1 << 30),
          .side_patch_limit = settings.Count("patch_limit_on_one_side", 1, 1 << 20),
          .mean = ReadChannels(settings, "image_mean", 0, 1),
          .deviation = ReadChannels(settings, "image_std", 0.001, 1000),
          .chessboard = ReadChessboard(settings)};
}

}  // namespace deltafin::image
