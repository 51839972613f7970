#include "image/codecs/decoder.h"

#include <algorithm>

#include "base/fail.h"

namespace deltafin::image {
namespace {

using namespace std::string_view_literals;

// The bytes that identify a file format. A '?' matches any byte.
struct Signature {
  std::string_view start;
  std::string_view type;
};

constexpr Signature kSignatures[] = {
    {"\x89PNG", "PNG"},
    {"\xFF\xD8\xFF", "JPEG"},
    {"RIFF????WEBP", "WebP"},
    {"GIF8?a", "GIF"},
    {"BM????\0\0\0\0"sv, "BMP"},
    {"BM?????????????\0\0\0"sv,
     "BMP"},  // Known by its header's length, if the reserved bytes are in use.
    {"II*\0"sv, "TIFF"},
    {"MM\0*"sv, "TIFF"},
    {"????ftypavi", "AVIF"},
    {"????ftyphe", "HEIC"},
    {"????ftypmif1", "HEIC or AVIF"},
    {"????ftypmsf1", "HEIC or AVIF"},
    {"\xFF\x0A", "JPEG XL"},
    {"????JXL ", "JPEG XL"},
    {"????jP  ", "JPEG 2000"},
    {"%PDF-", "PDF"},
};

bool StartsLike(std::string_view bytes, std::string_view pattern) {
  const auto matches = [](char byte, char wanted) { return wanted == '?' || wanted == byte; };
  return std::ranges::equal(bytes.substr(0, pattern.size()), pattern, matches);
}

// A declaration and comments may come before the root element.
bool IsSvg(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 4096);
  // Skips a byte-order mark too.
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && start[first] == '<' &&
         start.find("<svg") != std::string_view::npos;
}

}  // namespace

std::string_view NameFileType(std::string_view bytes) {
  for (const Signature& signature : kSignatures) {
    if (StartsLike(bytes, signature.start)) return signature.type;
  }
  return IsSvg(bytes) ? "SVG" : "";
}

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
