#include "image/codecs/decoder.h"

#include "base/fail.h"
#include "image/codecs/file_type.h"

namespace deltafin::image {

void ImageDecoder::RequireWithinLimits(ImageSize size) const {
  if (size.width > kMaxImageSide || size.height > kMaxImageSide ||
      size.pixels() > kMaxImagePixels) {
    Fail(ErrorKind::kInvalidInput,
         "{} is {}x{} pixels, and the limits are {} megapixels and {} pixels a side; scale it down",
         name_, size.width, size.height, kMaxImagePixels / 1'000'000, kMaxImageSide);
  }
}

void ImageDecoder::FailTruncated() const {
  Fail(ErrorKind::kInvalidInput,
       "{} is a truncated {} file: it ends early, after {} bytes; use a complete copy", name_,
       NameFileType(bytes_), bytes_.size());
}

void ImageDecoder::FailDamaged(std::string_view fault) const {
  Fail(ErrorKind::kInvalidInput, "{} is a damaged {} file ({}); use a good copy, or save it again",
       name_, NameFileType(bytes_), fault);
}

}  // namespace deltafin::image
