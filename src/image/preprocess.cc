#include "image/preprocess.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sizes.h"
#include "image/resize.h"

namespace deltafin::image {
namespace {

Rgb ColourOf(const uint8_t* pixel, PixelFormat format) {
  if (format == PixelFormat::kGrey || format == PixelFormat::kGreyAlpha) {
    return {pixel[0], pixel[0], pixel[0]};
  }
  Rgb colour = {pixel[0], pixel[1], pixel[2]};
  if (format == PixelFormat::kCmyk) {
    for (uint8_t& value : colour) value = ((255 - value) * (255 - pixel[3]) + 127) / 255;
  }
  return colour;
}

uint8_t ChessboardAt(size_t x, size_t y, const Chessboard& board) {
  const bool is_even = (x / board.square_size + y / board.square_size) % 2 == 0;
  return is_even ? board.top_left_value : board.other_value;
}

Rgb OpaqueColourAt(const Bitmap& image, size_t x, size_t y, const Chessboard& board) {
  const uint8_t* pixel = &image.pixels[y * image.row_bytes() + x * image.channels()];
  Rgb colour = ColourOf(pixel, image.format);
  uint8_t alpha = HasAlpha(image.format) ? pixel[image.channels() - 1] : 255;
  if (colour == image.transparent_colour) alpha = 0;
  if (alpha == 255) return colour;
  const float opacity = alpha / 255.0f;
  const float behind = (1 - opacity) * ChessboardAt(x, y, board);
  for (uint8_t& value : colour) value = static_cast<uint8_t>(opacity * value + behind);
  return colour;
}

}  // namespace

ImageSize FitToLimits(ImageSize size, const PreprocessConfig& config) {
  DELTAFIN_ASSERT(size.pixels() > 0);
  const size_t whole_patches = std::max<size_t>(1, size.width / config.patch_size) *
                               std::max<size_t>(1, size.height / config.patch_size);
  const double longest_side = config.side_patch_limit * config.patch_size;
  const double scale =
      std::min({1.0, std::sqrt(static_cast<double>(config.patch_limit) / whole_patches),
                longest_side / size.width, longest_side / size.height});
  const auto fit = [&](size_t side) {
    return static_cast<size_t>(std::clamp(side * scale, 1.0, longest_side));
  };
  return {fit(size.width), fit(size.height)};
}

PatchGrid GridOf(ImageSize size, const PreprocessConfig& config) {
  const ImageSize fitted = FitToLimits(size, config);
  return {.rows = RoundUp(DivideUp(fitted.height, config.patch_size), config.merge_size),
          .columns = RoundUp(DivideUp(fitted.width, config.patch_size), config.merge_size)};
}

void Patches::Fill(size_t first_patch, size_t count, std::span<float> out) const {
  DELTAFIN_ASSERT(first_patch + count <= grid.patches());
  DELTAFIN_ASSERT(out.size() >= count * config.patch_values());
  const size_t side = config.patch_size;
  const size_t row_bytes = grid.columns * side * 3;
  auto next = out.begin();
  for (size_t patch = first_patch; patch < first_patch + count; ++patch) {
    const uint8_t* corner =
        &pixels[patch / grid.columns * side * row_bytes + patch % grid.columns * side * 3];
    for (size_t channel = 0; channel < 3; ++channel) {
      for (size_t y = 0; y < side; ++y) {
        for (size_t x = 0; x < side; ++x) {
          const float value = corner[y * row_bytes + x * 3 + channel] / 255.0f;
          *next++ = (value - config.mean[channel]) / config.deviation[channel];
        }
      }
    }
  }
}

Patches Preprocess(Bitmap image, const PreprocessConfig& config) {
  DELTAFIN_ASSERT(image.pixels.size() == image.size.height * image.row_bytes());
  const PatchGrid grid = GridOf(image.size, config);
  const ImageSize size = FitToLimits(image.size, config);
  const Bitmap fitted = Shrink(std::move(image), size);

  std::vector<uint8_t> padded(PaddedBytes(grid, config));  // The padding is black.
  for (size_t y = 0; y < size.height; ++y) {
    uint8_t* out = &padded[y * grid.columns * config.patch_size * 3];
    for (size_t x = 0; x < size.width; ++x) {
      out = std::ranges::copy(OpaqueColourAt(fitted, x, y, config.chessboard), out).out;
    }
  }
  return {grid, std::move(padded), config};
}

size_t PeakBytesToPreprocess(ImageSize size, const PreprocessConfig& config) {
  // Shrinking holds 8 bytes a pixel and its taps, which is less than decoding may.
  return PeakBytesToDecode(size) + PaddedBytes(GridOf(size, config), config);
}

}  // namespace deltafin::image
