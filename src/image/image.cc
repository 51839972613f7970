#include "image/image.h"

#include <memory>

#include "base/fail.h"
#include "base/sizes.h"
#include "image/codecs/decoder.h"
#include "image/orientation.h"

namespace deltafin::image {
namespace {

std::unique_ptr<ImageDecoder> ChooseDecoder(std::string_view bytes, std::string_view name) {
  constexpr std::string_view kFormats = "PNG, JPEG, WebP, GIF or BMP";
  if (bytes.empty()) Fail(ErrorKind::kInvalidInput, "{} is empty; use a {} image", name, kFormats);
  const std::string_view type = NameFileType(bytes);
  if (type == "PNG") return MakePngDecoder(bytes, name);
  if (type == "JPEG") return MakeJpegDecoder(bytes, name);
  if (type == "WebP") return MakeWebpDecoder(bytes, name);
  if (type == "GIF") return MakeGifDecoder(bytes, name);
  if (type == "BMP") return MakeBmpDecoder(bytes, name);
  if (type.empty()) Fail(ErrorKind::kUnsupported, "{} is not a {} image", name, kFormats);
  Fail(ErrorKind::kUnsupported, "{} is in {} format, which is not supported; convert it to {}",
       name, type, kFormats);
}

}  // namespace

ImageSize MeasureImage(std::string_view bytes, std::string_view name) {
  const ImageHeader header = ChooseDecoder(bytes, name)->ReadHeader();
  return UprightSize(header.size, header.orientation);
}

Bitmap DecodeImage(std::string_view bytes, std::string_view name) {
  std::unique_ptr<ImageDecoder> decoder = ChooseDecoder(bytes, name);
  const ImageHeader header = decoder->ReadHeader();
  Bitmap stored = decoder->ReadPixels();
  decoder.reset();  // Frees the decoder's buffers before the upright copy is made.
  return TurnUpright(std::move(stored), header.orientation);
}

size_t PeakBytesToDecode(ImageSize size) {
  // The worst is a progressive CMYK JPEG: 4 bytes of result and four 16-bit coefficients a pixel,
  // in blocks of up to 32 x 32. Each library also keeps some rows, and some tables.
  constexpr size_t kBytesPerPixel = 12;
  constexpr size_t kBlockSide = 32;
  constexpr size_t kBytesPerColumn = 512;
  constexpr size_t kTableBytes = 16 * kMiB;
  return kBytesPerPixel * RoundUp(size.width, kBlockSide) * RoundUp(size.height, kBlockSide) +
         kBytesPerColumn * (size.width + size.height) + kTableBytes;
}

}  // namespace deltafin::image
