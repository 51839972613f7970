#include "image/orientation.h"

#include <algorithm>
#include <optional>

#include "image/codecs/byte_order.h"

namespace deltafin::image {
namespace {

using namespace std::string_view_literals;

// EXIF is a TIFF file. The orientation is an entry of its first directory.
std::optional<uint32_t> FindInExif(std::string_view exif) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;
  constexpr size_t kEntryBytes = 12;
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kShortType = 3;
  constexpr uint32_t kLongType = 4;

  while (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  const bool is_big_endian = exif.starts_with("MM\0*"sv);
  if (!is_big_endian && !exif.starts_with("II*\0"sv)) return std::nullopt;
  const auto read = [&](size_t offset, size_t bytes) -> uint32_t {
    if (offset + bytes > exif.size()) return 0;
    const std::string_view field = exif.substr(offset, bytes);
    return is_big_endian ? ReadBigEndian(field) : ReadLittleEndian(field);
  };

  const size_t directory = read(4, 4);
  const size_t entries = read(directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (read(entry, 2) != kOrientationTag) continue;
    if (read(entry + 2, 2) == kShortType) return read(entry + 8, 2);
    if (read(entry + 2, 2) == kLongType) return read(entry + 8, 4);
  }
  return std::nullopt;
}

std::optional<uint32_t> FindInXmp(std::string_view xmp) {
  for (const std::string_view lead : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t start = xmp.find(lead);
    if (start != std::string_view::npos && start + lead.size() < xmp.size()) {
      return xmp[start + lead.size()] - '0';
    }
  }
  return std::nullopt;
}

}  // namespace

Orientation ReadOrientation(std::string_view exif, std::string_view xmp) {
  std::optional<uint32_t> code = FindInExif(exif);
  if (!code) code = FindInXmp(xmp);
  if (!code || *code > 8) return {};
  return {.mirrors_x = code == 2u || code == 3u || code == 7u || code == 8u,
          .mirrors_y = code == 3u || code == 4u || code == 6u || code == 7u,
          .swaps_axes = code >= 5u};
}

ImageSize UprightSize(ImageSize stored, Orientation orientation) {
  return orientation.swaps_axes ? ImageSize{stored.height, stored.width} : stored;
}

Bitmap TurnUpright(Bitmap stored, Orientation orientation) {
  if (orientation == Orientation{}) return stored;
  const auto [width, height] = stored.size;
  const size_t channels = stored.channels();
  std::vector<uint8_t> turned(stored.pixels.size());
  // Copying in narrow strips keeps the rows being written in the cache when the axes are swapped.
  const size_t strip_width = orientation.swaps_axes ? 64 : width;
  for (size_t left = 0; left < width; left += strip_width) {
    const size_t right = std::min(width, left + strip_width);
    for (size_t y = 0; y < height; ++y) {
      const size_t to_y = orientation.mirrors_y ? height - 1 - y : y;
      for (size_t x = left; x < right; ++x) {
        const size_t to_x = orientation.mirrors_x ? width - 1 - x : x;
        const size_t to = orientation.swaps_axes ? to_x * height + to_y : to_y * width + to_x;
        std::copy_n(&stored.pixels[(y * width + x) * channels], channels, &turned[to * channels]);
      }
    }
  }
  stored.size = UprightSize(stored.size, orientation);
  stored.pixels = std::move(turned);
  return stored;
}

}  // namespace deltafin::image
