// BMP needs no codec, and no small library that reads all of its usual kinds is widely packaged.
// RLE skips, odd RLE4 runs and small grey palettes follow the format, where Pillow misreads them.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "image/codecs/byte_order.h"
#include "image/codecs/decoder.h"
#include "image/codecs/palette.h"

namespace deltafin::image {
namespace {

class BmpDecoder final : public ImageDecoder {
 public:
  using ImageDecoder::ImageDecoder;

  ImageHeader ReadHeader() override {
    const size_t header_bytes = Number(kFileHeaderBytes, 4);
    ReadFields(header_bytes);
    RequireKnownKind();
    RequireWithinLimits(size_);

    pixels_at_ = Number(10, 4);
    const size_t headers_end = has_palette() ? ReadPalette(header_bytes) : ReadMasks(header_bytes);
    if (pixels_at_ == 0) pixels_at_ = headers_end;
    if (pixels_at_ < headers_end) FailDamaged("its pixels begin within its header");
    // Some encoders do not pad the last row.
    Part(pixels_at_, has_runs() ? 2 : (size_.height - 1) * stride_bytes() + row_bytes());
    return {.size = size_};
  }

  Bitmap ReadPixels() override {
    if (!has_palette()) return ReadColours();
    return ApplyPalette(size_, has_runs() ? ReadRuns() : ReadIndices(), palette_);
  }

 private:
  static constexpr size_t kFileHeaderBytes = 14;
  static constexpr size_t kOs2HeaderBytes = 12;
  static constexpr size_t kMasksAt = 54;  // The masks lie in a long header, or after a short one.

  enum Compression : uint32_t { kNone = 0, kRle8 = 1, kRle4 = 2, kMasks = 3, kAlphaMasks = 6 };

  std::string_view Part(size_t offset, size_t count) const {
    if (offset > bytes().size() || count > bytes().size() - offset) FailTruncated();
    return bytes().substr(offset, count);
  }

  uint32_t Number(size_t offset, size_t count) const {
    return ReadLittleEndian(Part(offset, count));
  }

  bool has_palette() const { return depth_ <= 8; }
  bool has_runs() const { return compression_ == kRle8 || compression_ == kRle4; }
  size_t row_bytes() const { return DivideUp(size_.width * depth_, size_t{8}); }
  size_t stride_bytes() const { return RoundUp(row_bytes(), size_t{4}); }

  // Maps a row's place in the file to its place in the picture, and back.
  size_t Flip(size_t row) const { return is_top_down_ ? row : size_.height - 1 - row; }
  std::string_view Row(size_t y) const {
    return Part(pixels_at_ + Flip(y) * stride_bytes(), row_bytes());
  }

  void ReadFields(size_t header_bytes) {
    constexpr size_t kKnownHeaderBytes[] = {kOs2HeaderBytes, 40, 52, 56, 64, 108, 124};
    if (std::ranges::count(kKnownHeaderBytes, header_bytes) == 0) {
      FailDamaged("its header is not valid");
    }
    const bool is_os2 = header_bytes == kOs2HeaderBytes;
    const auto width = static_cast<int32_t>(Number(18, is_os2 ? 2 : 4));
    const int64_t height = static_cast<int32_t>(is_os2 ? Number(20, 2) : Number(22, 4));
    if (width <= 0 || height == 0) FailDamaged("its size is not valid");
    size_ = {static_cast<size_t>(width), static_cast<size_t>(std::abs(height))};
    is_top_down_ = height < 0;
    depth_ = Number(is_os2 ? 24 : 28, 2);
    if (!is_os2) compression_ = Number(30, 4);
  }

  void RequireKnownKind() const {
    const bool is_colour = depth_ == 16 || depth_ == 24 || depth_ == 32;
    if (compression_ == kNone && (is_colour || (has_palette() && std::has_single_bit(depth_)))) {
      return;
    }
    if ((compression_ == kMasks || compression_ == kAlphaMasks) && is_colour) return;
    if ((compression_ == kRle8 && depth_ == 8) || (compression_ == kRle4 && depth_ == 4)) return;
    Fail(ErrorKind::kUnsupported,
         "{} is a rare kind of BMP ({} bits a pixel, compression {}); convert it to PNG", name(),
         depth_, compression_);
  }

  // Returns where the palette ends.
  size_t ReadPalette(size_t header_bytes) {
    const bool is_os2 = header_bytes == kOs2HeaderBytes;
    const size_t start = kFileHeaderBytes + header_bytes;
    const size_t entry_bytes = is_os2 ? 3 : 4;
    size_t colours = is_os2 ? 0 : Number(46, 4);
    if (colours == 0) colours = size_t{1} << depth_;
    // Some encoders leave the palette out of the pixels' offset, and some shorten it unannounced.
    if (pixels_at_ == start) pixels_at_ = 0;
    if (pixels_at_ > start) colours = std::min(colours, (pixels_at_ - start) / entry_bytes);
    if (colours == 0) FailDamaged("it has no palette");
    for (size_t i = 0; i < std::min(colours, size_t{1} << depth_); ++i) {
      const std::string_view entry = Part(start + i * entry_bytes, 3);
      std::ranges::reverse_copy(entry, palette_.emplace_back().begin());
    }
    if (colours != 2 && IsGreyRamp(palette_)) palette_.clear();  // Pillow never mixes two colours.
    return start + colours * entry_bytes;
  }

  // Returns where the header and the masks end.
  size_t ReadMasks(size_t header_bytes) {
    constexpr Masks kFiveBitsEach = {0x7C00, 0x3E0, 0x1F, 0};
    constexpr Masks kByteEach = {0xFF0000, 0xFF00, 0xFF, 0};
    const size_t header_end = kFileHeaderBytes + header_bytes;
    if (compression_ == kNone) {
      masks_ = depth_ == 16 ? kFiveBitsEach : kByteEach;
      return header_end;
    }
    const size_t count = compression_ == kAlphaMasks || header_bytes >= 56 ? 4 : 3;
    for (size_t i = 0; i < count; ++i) masks_[i] = Number(kMasksAt + 4 * i, 4);
    // As in Pillow, no masks mean BGRA, and what is left beside 15 or more bits of 16 is not alpha.
    if (depth_ == 32 && masks_ == Masks{}) masks_ = {0xFF0000, 0xFF00, 0xFF, 0xFF000000};
    const uint32_t colour_bits = masks_[0] | masks_[1] | masks_[2];
    if (depth_ < 32 && std::cmp_greater_equal(std::popcount(colour_bits) + 1, depth_)) {
      masks_[3] = 0;
    }
    uint64_t taken = ~uint64_t{0} << depth_;
    for (const uint64_t mask : masks_) {
      const bool is_one_run =
          mask == 0 || std::has_single_bit((mask >> std::countr_zero(mask)) + 1);
      if (!is_one_run || (mask & taken) != 0 || colour_bits == 0) {
        FailDamaged("its colour masks are not valid");
      }
      taken |= mask;
    }
    return std::max(header_end, kMasksAt + 4 * count);
  }

  static uint8_t Extract(uint32_t pixel, uint32_t mask) {
    if (mask == 0) return 0;
    const int shift = std::countr_zero(mask);
    const uint64_t value = (pixel & mask) >> shift;
    const uint32_t brightest = mask >> shift;
    return brightest == 255 ? value : value * 255 / brightest;
  }

  Bitmap ReadColours() const {
    Bitmap image{.size = size_, .format = masks_[3] != 0 ? PixelFormat::kRgba : PixelFormat::kRgb};
    image.pixels.resize(size_.height * image.row_bytes());
    const size_t pixel_bytes = depth_ / 8;
    const std::span masks(masks_.data(), image.channels());
    auto out = image.pixels.begin();
    uint32_t bits_seen = 0;
    for (size_t y = 0; y < size_.height; ++y) {
      const std::string_view row = Row(y);
      for (size_t x = 0; x < size_.width; ++x) {
        const uint32_t pixel = ReadLittleEndian(row.substr(x * pixel_bytes, pixel_bytes));
        for (const uint32_t mask : masks) *out++ = Extract(pixel, mask);
        bits_seen |= pixel;
      }
    }
    // Some programs declare alpha and leave it all zero. Browsers show those files as opaque.
    if (HasAlpha(image.format) && (bits_seen & masks_[3]) == 0) {
      for (size_t i = 3; i < image.pixels.size(); i += 4) image.pixels[i] = 255;
    }
    return image;
  }

  uint8_t IndexAt(std::string_view packed, size_t position) const {
    const size_t bit = position * depth_;
    return static_cast<uint8_t>(packed[bit / 8]) >> (8 - depth_ - bit % 8) & ((1U << depth_) - 1);
  }

  std::vector<uint8_t> ReadIndices() const {
    std::vector<uint8_t> indices(size_.pixels());
    for (size_t y = 0; y < size_.height; ++y) {
      const std::string_view row = Row(y);
      for (size_t x = 0; x < size_.width; ++x) indices[y * size_.width + x] = IndexAt(row, x);
    }
    return indices;
  }

  // Pixels that the codes skip have index 0.
  std::vector<uint8_t> ReadRuns() const {
    enum Escape : uint8_t { kEndOfRow, kEndOfImage, kSkip };
    std::vector<uint8_t> indices(size_.pixels());
    size_t at = pixels_at_;
    size_t x = 0;
    size_t row = 0;
    const auto take = [&](size_t count) { return Part(std::exchange(at, at + count), count); };
    const auto take_byte = [&] { return static_cast<uint8_t>(take(1)[0]); };
    // Repeats the first `period` indices. Some encoders include a row's padding, which is dropped.
    const auto put = [&](size_t count, std::string_view packed, size_t period) {
      for (size_t i = 0; i < count && x < size_.width; ++i) {
        indices[Flip(row) * size_.width + x++] = IndexAt(packed, i % period);
      }
    };
    const size_t last_row = size_.height - 1;
    while (row < last_row || (row == last_row && x < size_.width)) {
      if (const size_t repeats = take_byte(); repeats > 0) {
        put(repeats, take(1), 8 / depth_);
      } else if (const size_t code = take_byte(); code == kEndOfRow) {
        x = 0;
        ++row;
      } else if (code == kEndOfImage) {
        if (row < last_row) FailDamaged("its pixels end before its last row");
        break;
      } else if (code == kSkip) {
        x += take_byte();
        row += take_byte();
      } else {
        put(code, take(2 * DivideUp(code * depth_, size_t{16})), code);
      }
    }
    return indices;
  }

  using Masks = std::array<uint32_t, 4>;  // Red, green, blue and alpha.

  ImageSize size_;
  bool is_top_down_ = false;
  size_t depth_ = 0;  // Bits a pixel.
  uint32_t compression_ = kNone;
  size_t pixels_at_ = 0;
  std::vector<Rgb> palette_;
  Masks masks_ = {};
};

}  // namespace

std::unique_ptr<ImageDecoder> MakeBmpDecoder(std::string_view bytes, std::string_view name) {
  return std::make_unique<BmpDecoder>(bytes, name);
}

}  // namespace deltafin::image
