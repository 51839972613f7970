#pragma once

#include <memory>
#include <string_view>

#include "image/image.h"
#include "image/orientation.h"

namespace deltafin::image {

// Names the picture format that `bytes` begin with, such as "PNG" or "WebP", or returns "".
std::string_view NameFileType(std::string_view bytes);

struct ImageHeader {
  ImageSize size;  // The size before the orientation is applied.
  Orientation orientation;
};

// Reads one file: call ReadHeader once, and then ReadPixels at most once. The file's bytes and name
// must outlive it.
class ImageDecoder {
 public:
  ImageDecoder(std::string_view bytes, std::string_view name) : bytes_(bytes), name_(name) {}
  ImageDecoder(const ImageDecoder&) = delete;
  ImageDecoder& operator=(const ImageDecoder&) = delete;
  virtual ~ImageDecoder() = default;

  // Throws kInvalidInput for a size beyond the limits in image.h.
  virtual ImageHeader ReadHeader() = 0;
  virtual Bitmap ReadPixels() = 0;

 protected:
  std::string_view bytes() const { return bytes_; }
  std::string_view name() const { return name_; }

  void RequireWithinLimits(ImageSize size) const;
  [[noreturn]] void FailTruncated() const;
  [[noreturn]] void FailDamaged(std::string_view fault) const;

 private:
  std::string_view bytes_;
  std::string_view name_;
};

std::unique_ptr<ImageDecoder> MakePngDecoder(std::string_view bytes, std::string_view name);
std::unique_ptr<ImageDecoder> MakeJpegDecoder(std::string_view bytes, std::string_view name);
std::unique_ptr<ImageDecoder> MakeWebpDecoder(std::string_view bytes, std::string_view name);
std::unique_ptr<ImageDecoder> MakeGifDecoder(std::string_view bytes, std::string_view name);
std::unique_ptr<ImageDecoder> MakeBmpDecoder(std::string_view bytes, std::string_view name);

}  // namespace deltafin::image
