#include "image/orientation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "image/fixtures.h"

namespace deltafin::image {
namespace {

using namespace std::string_literals;

// A directory of two entries, of which the second is the orientation.
std::string Exif(size_t code, bool is_big_endian = true) {
  const auto number = [&](size_t value, size_t bytes) {
    std::string digits = BigEndian(value, bytes);
    if (!is_big_endian) std::ranges::reverse(digits);
    return digits;
  };
  const auto entry = [&](size_t tag, size_t value) {
    return number(tag, 2) + number(3, 2) + number(1, 4) + number(value, 2) + number(0, 2);
  };
  return (is_big_endian ? "MM" : "II") + number(42, 2) + number(8, 4) + number(2, 2) +
         entry(0x100, 7) + entry(0x112, code) + number(0, 4);
}

TEST(Orientation, TurnsAllEightWaysInBothByteOrders) {
  const std::string upright[] = {"abcdef", "cbafed", "fedcba", "defabc",
                                 "adbecf", "daebfc", "fcebda", "cfbead"};
  for (size_t code = 1; code <= 8; ++code) {
    for (const bool is_big_endian : {false, true}) {
      SCOPED_TRACE(code);
      const std::string png =
          GreyPng(3, 2, 8, "\0abc\0def"s, PngChunk("eXIf", Exif(code, is_big_endian)));
      const Bitmap image = DecodeImage(png, "a.png");
      EXPECT_EQ(std::string(image.pixels.begin(), image.pixels.end()), upright[code - 1]);
      EXPECT_EQ(image.size, (code < 5 ? ImageSize{3, 2} : ImageSize{2, 3}));
      EXPECT_EQ(MeasureImage(png, "a.png"), image.size);
    }
  }
}

TEST(Orientation, TurnsEveryStripOfAWideImage) {
  Bitmap row{.size = {200, 1}, .format = PixelFormat::kGrey, .pixels = std::vector<uint8_t>(200)};
  std::iota(row.pixels.begin(), row.pixels.end(), 0);
  EXPECT_EQ(TurnUpright(row, ReadOrientation(Exif(8), "")).pixels,
            std::vector<uint8_t>(row.pixels.rbegin(), row.pixels.rend()));
}

TEST(Orientation, ComesFromXmpOnlyIfExifHasNone) {
  const std::string plain = ImageFixture("rgb.jpg");
  for (const char* xmp :
       {R"(<a tiff:Orientation="6"/>)", "<tiff:Orientation>6</tiff:Orientation>"}) {
    const std::string jpeg = WithApp1Segment(plain, "http://ns.adobe.com/xap/1.0/\0"s + xmp);
    EXPECT_EQ(MeasureImage(jpeg, "a.jpg"), (ImageSize{13, 21}));
    EXPECT_EQ(MeasureImage(WithApp1Segment(jpeg, "Exif\0\0"s + Exif(1)), "a.jpg"),
              (ImageSize{21, 13}));
    const std::string chunk = PngChunk("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + xmp);
    EXPECT_EQ(MeasureImage(GreyPng(2, 1, 8, "\0ab"s, chunk), "a.png"), (ImageSize{1, 2}));
  }
}

TEST(Orientation, IgnoresDamagedMetadata) {
  EXPECT_EQ(ReadOrientation(Exif(0), ""), Orientation{});
  EXPECT_EQ(ReadOrientation(Exif(9), ""), Orientation{});
  EXPECT_EQ(ReadOrientation(Exif(6).replace(4, 4, "\xFF\xFF\xFF\xFF"), ""), Orientation{});
  EXPECT_EQ(ReadOrientation("", "tiff:Orientation>"), Orientation{});
  constexpr size_t kEndOfValue = 32;
  for (size_t length = 0; length < kEndOfValue; ++length) {
    EXPECT_EQ(ReadOrientation(Exif(6).substr(0, length), ""), Orientation{}) << length;
  }
}

}  // namespace
}  // namespace deltafin::image
