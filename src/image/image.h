#pragma once

// Reads PNG, JPEG, WebP, GIF and BMP files, told by their content. Any thread may call these.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/image_size.h"

namespace deltafin::image {

inline constexpr size_t kMaxImagePixels = 110'000'000;  // Lets in a 108-megapixel phone's photos.
inline constexpr size_t kMaxImageSide = 65'500;         // As in libjpeg.

// Alpha comes last, and is not premultiplied. In kCmyk, 0 is no ink.
enum class PixelFormat { kGrey, kGreyAlpha, kRgb, kRgba, kCmyk };

constexpr bool HasAlpha(PixelFormat format) {
  return format == PixelFormat::kGreyAlpha || format == PixelFormat::kRgba;
}

using Rgb = std::array<uint8_t, 3>;

// Decoded pixels in the file's own channels, since converting before resizing gives other values.
struct Bitmap {
  ImageSize size;
  PixelFormat format = PixelFormat::kRgb;
  std::vector<uint8_t> pixels;     // [y][x][channel]
  bool has_fixed_colours = false;  // Palette or 1-bit colours, which resizing must not mix.
  std::optional<Rgb> transparent_colour;

  size_t channels() const {
    if (format == PixelFormat::kGrey) return 1;
    if (format == PixelFormat::kGreyAlpha) return 2;
    return format == PixelFormat::kRgb ? 3 : 4;
  }
  size_t row_bytes() const { return size.width * channels(); }
};

// Returns the upright size without decoding any pixel. Throws as DecodeImage does, except for
// damage that only decoding reveals.
ImageSize MeasureImage(std::string_view bytes, std::string_view name);

// The upright image, or an animation's first frame. Throws kUnsupported for another format, and
// kInvalidInput for a file that is empty, truncated, damaged or too large. Messages begin with
// `name`, which is such as "photo.jpg" or "image 2".
Bitmap DecodeImage(std::string_view bytes, std::string_view name);

// An upper bound on what DecodeImage allocates, its result included. Only a lossless WebP with far
// more Huffman tables than encoders write can pass it, since libwebp takes no limit.
size_t PeakBytesToDecode(ImageSize size);

}  // namespace deltafin::image
