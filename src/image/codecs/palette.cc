#include "image/codecs/palette.h"

#include <algorithm>
#include <utility>

namespace deltafin::image {

bool IsGreyRamp(std::span<const Rgb> palette) {
  for (size_t i = 0; i < palette.size(); ++i) {
    if (std::ranges::count(palette[i], i) != 3) return false;
  }
  return true;
}

Bitmap ApplyPalette(ImageSize size, std::vector<uint8_t> indices, std::span<const Rgb> palette,
                    std::optional<uint8_t> transparent_index) {
  if (palette.empty()) {
    Bitmap grey{.size = size, .format = PixelFormat::kGrey, .pixels = std::move(indices)};
    if (transparent_index) grey.transparent_colour.emplace().fill(*transparent_index);
    return grey;
  }
  // Another entry may have the transparent one's colour, so only alpha can tell them apart.
  Bitmap image{.size = size,
               .format = transparent_index ? PixelFormat::kRgba : PixelFormat::kRgb,
               .has_fixed_colours = true};
  image.pixels.resize(size.height * image.row_bytes());
  auto out = image.pixels.begin();
  for (const uint8_t index : indices) {
    out = std::ranges::copy(index < palette.size() ? palette[index] : Rgb{}, out).out;
    if (transparent_index) *out++ = index == *transparent_index ? 0 : 255;
  }
  return image;
}

}  // namespace deltafin::image
