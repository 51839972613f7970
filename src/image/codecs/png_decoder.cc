#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/error.h"
#include "image/codecs/byte_order.h"
#include "image/codecs/decoder.h"

namespace deltafin::image {
namespace {

using namespace std::string_view_literals;

class PngDecoder final : public ImageDecoder {
 public:
  using ImageDecoder::ImageDecoder;
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageHeader ReadHeader() override {
    Guard([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, IgnoreWarning);
      info_ = png_create_info_struct(png_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    Guard([&] {
      png_set_read_fn(png_, this, Read);
      // Our own check has a better message.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Skips profiles and text of any length, rather than inflating them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);
      // By default a damaged tRNS would be dropped, and the transparency with it.
      png_set_crc_action(png_, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
      png_read_info(png_, info_);
    });
    RequireWithinLimits(size());
    return {size(), FindOrientation()};
  }

  Bitmap ReadPixels() override {
    const int depth = png_get_bit_depth(png_, info_);
    const bool has_palette = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE;
    Bitmap image{.size = size(), .has_fixed_colours = has_palette || depth == 1};
    // A 16-bit transparent colour cannot be told from its neighbours in 8 bits, so becomes alpha.
    const bool expands_to_alpha = has_palette || depth == 16;
    if (!expands_to_alpha) image.transparent_colour = FindTransparentColour(depth);

    int passes = 0;
    Guard([&] {
      if (expands_to_alpha) png_set_expand(png_);
      png_set_expand_gray_1_2_4_to_8(png_);
      png_set_strip_16(png_);  // Pillow clips 16-bit grey instead, which leaves it nearly white.
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    constexpr PixelFormat kFormats[] = {PixelFormat::kGrey, PixelFormat::kGreyAlpha,
                                        PixelFormat::kRgb, PixelFormat::kRgba};
    image.format = kFormats[png_get_channels(png_, info_) - 1];
    DELTAFIN_ASSERT(png_get_rowbytes(png_, info_) == image.row_bytes());
    image.pixels.resize(image.size.height * image.row_bytes());
    Guard([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (size_t y = 0; y < image.size.height; ++y) {
          png_read_row(png_, &image.pixels[y * image.row_bytes()], nullptr);
        }
      }
    });
    return image;
  }

 private:
  // libpng fails by jumping back here, so `calls` must hold nothing that has a destructor.
  template <typename Calls>
  void Guard(const Calls& calls) {
    if (setjmp(on_error_) != 0) {
      if (is_truncated_) FailTruncated();
      FailDamaged(fault_);
    }
    calls();
  }

  [[noreturn]] static void OnError(png_structp png, const char* message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self.fault_, sizeof self.fault_, "%s", message);
    std::longjmp(self.on_error_, 1);
  }

  static void IgnoreWarning(png_structp /*png*/, const char* /*message*/) {}

  static void Read(png_structp png, png_bytep into, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.is_truncated_ = count > self.bytes().size() - self.position_;
    if (self.is_truncated_) png_error(png, "truncated");
    std::memcpy(into, self.bytes().data() + self.position_, count);
    self.position_ += count;
  }

  ImageSize size() const {
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  // Metadata may follow the pixels, where libpng would reach it only by inflating them.
  Orientation FindOrientation() const {
    constexpr size_t kSignatureBytes = 8;
    constexpr size_t kFramingBytes = 12;  // Length and type before the data, and a CRC after it.
    std::string_view exif;
    std::string_view xmp;
    for (std::string_view rest = bytes().substr(kSignatureBytes);;) {
      const size_t length = ReadBigEndian(rest.substr(0, 4));
      if (rest.size() < kFramingBytes + length) FailTruncated();
      const std::string_view type = rest.substr(4, 4);
      const std::string_view data = rest.substr(8, length);
      if (type == "IEND") return ReadOrientation(exif, xmp);
      if (type == "eXIf") exif = data;
      if (type == "iTXt" && data.starts_with("XML:com.adobe.xmp\0"sv)) xmp = data;
      rest.remove_prefix(kFramingBytes + length);
    }
  }

  std::optional<Rgb> FindTransparentColour(int depth) const {
    png_color_16p colour = nullptr;
    if (png_get_tRNS(png_, info_, nullptr, nullptr, &colour) == 0) return std::nullopt;
    const int brightest = (1 << depth) - 1;
    const auto widen = [&](int value) -> uint8_t { return (value & brightest) * 255 / brightest; };
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY) {
      return Rgb{widen(colour->gray), widen(colour->gray), widen(colour->gray)};
    }
    return Rgb{widen(colour->red), widen(colour->green), widen(colour->blue)};
  }

  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  size_t position_ = 0;
  std::jmp_buf on_error_;
  bool is_truncated_ = false;
  char fault_[200] = {};
};

}  // namespace

std::unique_ptr<ImageDecoder> MakePngDecoder(std::string_view bytes, std::string_view name) {
  return std::make_unique<PngDecoder>(bytes, name);
}

}  // namespace deltafin::image
