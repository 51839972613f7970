// Untidy and damaged GIF files. pillow_test.cc has the others.

#include <gmock/gmock.h>

#include "image/data_url.h"
#include "image/fixtures.h"
#include "image/image.h"
#include "support/errors.h"

namespace deltafin::image {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

// Its two colours are both "abc".
std::string GifScreen(size_t width, size_t height) {
  return "GIF89a" + LittleEndian(width, 2) + LittleEndian(height, 2) + "\x80\0\0abcabc"s;
}

// Its codes give two pixels, of the indices 0 and 1.
std::string GifFrame(size_t width = 2, size_t left = 0) {
  return "," + LittleEndian(left, 2) + "\0\0"s + LittleEndian(width, 2) + "\1\0\0\2\2\x44\x0A\0"s;
}

testing::AssertionResult IsGifHeaderRefused(const std::string& file, std::string_view phrase) {
  return FailsWith(ErrorKind::kInvalidInput, {"a.gif", phrase},
                   [&] { MeasureImage(file, "a.gif"); });
}

TEST(Gif, OnlyTheTransparentIndexOfAColourIsClear) {
  const std::string file = GifScreen(2, 1) + "!\xF9\4\1\0\0\1\0"s + GifFrame() + ";";
  EXPECT_THAT(DecodeImage(file, "a.gif").pixels, ElementsAre('a', 'b', 'c', 255, 'a', 'b', 'c', 0));
}

TEST(Gif, NeedsNoScreenSizeTrailerOrPaletteAndSkipsPadding) {
  const std::string file = "GIF87a" + std::string(7 + 2, '\0') + GifFrame();
  EXPECT_THAT(DecodeImage(file, "a.gif").pixels, ElementsAre(0, 1));
}

TEST(Gif, IsMeasuredWithoutItsPixelsWhichMustAllBeThere) {
  const std::string file = GifScreen(9000, 9) + GifFrame(3) + ";";
  EXPECT_EQ(MeasureImage(file, "a.gif"), (ImageSize{9000, 9}));
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"damaged GIF", "its pixels"},
                        [&] { DecodeImage(file, "a.gif"); }));
}

TEST(Gif, RefusesABadHeaderBeforeAnyPixel) {
  EXPECT_TRUE(IsGifHeaderRefused(GifScreen(20000, 20000) + GifFrame(), "20000x20000 pixels"));
  EXPECT_TRUE(IsGifHeaderRefused(GifScreen(1, 1) + GifFrame(2, 65535), "65537x1 pixels"));
  EXPECT_TRUE(IsGifHeaderRefused(GifScreen(2, 1) + ";", "no frame"));
  EXPECT_TRUE(IsGifHeaderRefused(GifScreen(2, 1) + GifFrame(0), "frame is empty"));
  EXPECT_TRUE(IsGifHeaderRefused(GifScreen(2, 1) + "?" + GifFrame(), "damaged GIF"));
}

TEST(Gif, RefusesAnAnimationThatIsCutInALaterFrame) {
  const std::string file = ImageFixture("animation.gif");
  EXPECT_TRUE(IsGifHeaderRefused(file.substr(0, file.size() - 5), "truncated GIF"));
}

TEST(Gif, ItsDataUrlNamesItsType) {
  EXPECT_THAT(MakeDataUrl(ImageFixture("palette.gif")), testing::StartsWith("data:image/gif;"));
}

}  // namespace
}  // namespace deltafin::image
