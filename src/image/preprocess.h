#pragma once

// Turns an image into the vision encoder's input, as Moonshot's image processor does.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "image/image.h"

namespace deltafin::image {

// The background that shows through transparent pixels.
struct Chessboard {
  size_t square_size = 8;
  uint8_t top_left_value = 255;
  uint8_t other_value = 180;

  bool operator==(const Chessboard&) const = default;
};

// The settings of preprocessor_config.json. The defaults are K3's.
struct PreprocessConfig {
  size_t patch_size = 14;
  size_t merge_size = 2;       // The grid's sides are padded to multiples of this.
  size_t patch_limit = 65536;  // Counted before padding, so a grid can have more.
  size_t side_patch_limit = 512;
  std::array<float, 3> mean = {0.5f, 0.5f, 0.5f};
  std::array<float, 3> deviation = {0.5f, 0.5f, 0.5f};
  Chessboard chessboard;

  size_t patch_values() const { return 3 * patch_size * patch_size; }
  bool operator==(const PreprocessConfig&) const = default;
};

// Reads preprocessor_config.json. Throws kCorrupt, or kUnsupported for a variant that we lack.
PreprocessConfig ParsePreprocessConfig(std::string_view json_text);

struct PatchGrid {
  size_t rows = 0;
  size_t columns = 0;

  size_t patches() const { return rows * columns; }
  bool operator==(const PatchGrid&) const = default;
};

// The size to which Preprocess shrinks an image of that size, and the grid that it gives it.
ImageSize FitToLimits(ImageSize size, const PreprocessConfig& config);
PatchGrid GridOf(ImageSize size, const PreprocessConfig& config);

// The size in bytes of Patches::pixels.
inline size_t PaddedBytes(PatchGrid grid, const PreprocessConfig& config) {
  return grid.patches() * config.patch_values();
}

// A resized and padded image. It stays bytes until Fill(), since a large one is 150 MB as F32.
struct Patches {
  PatchGrid grid;
  std::vector<uint8_t> pixels;  // RGB with the padding, [y][x][channel].
  PreprocessConfig config;

  // Writes `count` patches as [patch][channel][y][x], counting row by row over the whole grid.
  // `out` must hold at least count * config.patch_values().
  void Fill(size_t first_patch, size_t count, std::span<float> out) const;
};

Patches Preprocess(Bitmap image, const PreprocessConfig& config);

// An upper bound on what Preprocess(DecodeImage(...)) allocates, without the file's own bytes.
size_t PeakBytesToPreprocess(ImageSize size, const PreprocessConfig& config);

}  // namespace deltafin::image
