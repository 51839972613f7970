#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "image/codecs/decoder.h"
#include "image/codecs/palette.h"

namespace deltafin::image {
namespace {

// Reads record by record, since DGifSlurp would decode and keep every frame.
class GifDecoder final : public ImageDecoder {
 public:
  using ImageDecoder::ImageDecoder;
  ~GifDecoder() override { DGifCloseFile(gif_, nullptr); }

  ImageHeader ReadHeader() override {
    int error = 0;
    gif_ = DGifOpen(this, Read, &error);
    if (gif_ == nullptr) FailWith(error);
    while (NextRecord() == EXTENSION_RECORD_TYPE) ReadExtension();
    Require(DGifGetImageDesc(gif_));
    if (gif_->Image.Width == 0 || gif_->Image.Height == 0) FailDamaged("its first frame is empty");
    RequireWithinLimits(size());
    RequireWholeBlocks();
    return {.size = size()};
  }

  Bitmap ReadPixels() override {
    const GifImageDesc& frame = gif_->Image;
    const ImageSize screen = size();
    // Around the frame, Pillow ignores the background colour that the file names.
    std::vector<uint8_t> indices(screen.pixels(), transparent_index_.value_or(0));
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        uint8_t* row = &indices[(frame.Top + y) * screen.width + frame.Left];
        Require(DGifGetLine(gif_, row, frame.Width));
      }
    };
    if (frame.Interlace) {
      read_rows(0, 8);
      for (const int step : {8, 4, 2}) read_rows(step / 2, step);
    } else {
      read_rows(0, 1);
    }
    std::vector<Rgb> palette = ReadPalette();
    if (IsGreyRamp(palette)) palette.clear();
    return ApplyPalette(screen, std::move(indices), palette, transparent_index_);
  }

 private:
  static int Read(GifFileType* gif, GifByteType* into, int wanted) {
    auto& self = *static_cast<GifDecoder*>(gif->UserData);
    const std::string_view part = self.bytes().substr(self.position_, wanted);
    if (std::cmp_less(part.size(), wanted)) self.is_truncated_ = true;
    std::memcpy(into, part.data(), part.size());
    self.position_ += part.size();
    return static_cast<int>(part.size());
  }

  [[noreturn]] void FailWith(int error) const {
    if (is_truncated_) FailTruncated();
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    const bool is_in_pixels = error == D_GIF_ERR_IMAGE_DEFECT || error == D_GIF_ERR_EOF_TOO_SOON;
    FailDamaged(is_in_pixels ? "its pixels cannot be decoded" : "its blocks are not valid");
  }

  void Require(int result) const {
    if (result != GIF_OK) FailWith(gif_->Error);
  }

  // Returns the next record's type: an extension or a frame.
  GifRecordType NextRecord() {
    // Some encoders leave zeros between records, which giflib would refuse.
    position_ = std::min(bytes().find_first_not_of('\0', position_), bytes().size());
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    Require(DGifGetRecordType(gif_, &type));
    if (type == TERMINATE_RECORD_TYPE) FailDamaged("it has no frame");
    return type;
  }

  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;  // A block's first byte is its length.
    Require(DGifGetExtension(gif_, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      GraphicsControlBlock control;
      if (DGifExtensionToGCB(block[0], block + 1, &control) != GIF_OK) {
        FailDamaged("its frame's control block is not valid");
      }
      if (control.TransparentColor != NO_TRANSPARENT_COLOR) {
        transparent_index_ = control.TransparentColor;
      }
    }
    while (block != nullptr) Require(DGifGetExtensionNext(gif_, &block));
  }

  // A GIF does not state its length, so a cut shows only by stepping over its blocks, from the
  // first frame's pixels on. The trailer may be missing, since some encoders write none.
  void RequireWholeBlocks() const {
    constexpr size_t kFrameFieldBytes = 9;  // The last byte has the palette's flags.
    std::string_view rest = bytes().substr(position_);
    const auto take = [&](size_t count) -> uint8_t {  // Returns the last byte taken.
      if (rest.size() < count) FailTruncated();
      const char last = rest[count - 1];
      rest.remove_prefix(count);
      return last;
    };
    for (;;) {
      while (const size_t length = take(1)) take(length);
      if (rest.starts_with('!')) {
        take(2);
      } else if (rest.starts_with(',')) {
        const uint8_t flags = take(1 + kFrameFieldBytes);
        const size_t colours = (flags & 0x80) != 0 ? 2 << (flags & 7) : 0;
        take(3 * colours + 1);  // The palette, and the byte with the LZW code size.
      } else {
        return;
      }
    }
  }

  // The logical screen, which grows to hold a frame that juts out, as in Pillow and the browsers.
  ImageSize size() const {
    const GifImageDesc& frame = gif_->Image;
    return {static_cast<size_t>(std::max(gif_->SWidth, frame.Left + frame.Width)),
            static_cast<size_t>(std::max(gif_->SHeight, frame.Top + frame.Height))};
  }

  std::vector<Rgb> ReadPalette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    std::vector<Rgb> palette;
    if (map == nullptr) return palette;
    for (const GifColorType& colour : std::span(map->Colors, map->ColorCount)) {
      palette.push_back({colour.Red, colour.Green, colour.Blue});
    }
    return palette;
  }

  GifFileType* gif_ = nullptr;
  size_t position_ = 0;
  bool is_truncated_ = false;
  std::optional<uint8_t> transparent_index_;
};

}  // namespace

std::unique_ptr<ImageDecoder> MakeGifDecoder(std::string_view bytes, std::string_view name) {
  return std::make_unique<GifDecoder>(bytes, name);
}

}  // namespace deltafin::image
