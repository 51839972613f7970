// The BMP files that Pillow misreads or refuses, and damaged ones. pillow_test.cc has the others.

#include <gmock/gmock.h>

#include "image/data_url.h"
#include "image/fixtures.h"
#include "image/image.h"
#include "support/errors.h"

namespace deltafin::image {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

struct TestBmp {
  int width = 1;
  int height = 1;
  size_t depth = 24;
  size_t compression = 0;
  std::string table;  // The palette or the masks.
  std::string pixels;

  std::string Bytes() const {
    return "BM" + std::string(8, '\0') + LittleEndian(54 + table.size(), 4) + LittleEndian(40, 4) +
           LittleEndian(width, 4) + LittleEndian(height, 4) + LittleEndian(1, 2) +
           LittleEndian(depth, 2) + LittleEndian(compression, 4) + std::string(20, '\0') + table +
           pixels;
  }
  std::vector<uint8_t> Decode() const { return DecodeImage(Bytes(), "a.bmp").pixels; }
};

std::string BmpWords(std::initializer_list<uint32_t> words) {
  std::string bytes;
  for (const uint32_t word : words) bytes += LittleEndian(word, 4);
  return bytes;
}

// With it, the pixels are the indices.
std::string BmpGreys() { return BmpWords({0, 0x010101, 0x020202, 0x030303}); }

testing::AssertionResult IsBmpHeaderRefused(const std::string& file, std::string_view phrase,
                                            ErrorKind kind = ErrorKind::kInvalidInput) {
  return FailsWith(kind, {"a.bmp", phrase}, [&] { MeasureImage(file, "a.bmp"); });
}

TEST(Bmp, RunsSkipPixelsAndNeverLeaveTheirRow) {
  const TestBmp skipping{3, -3, 8, 1, BmpGreys(), "\1\3\0\2\1\1\x09\2\0\0\1\1\0\1"s};
  EXPECT_THAT(skipping.Decode(), ElementsAre(3, 0, 0, 0, 0, 2, 1, 0, 0));
  const TestBmp odd{4, 2, 4, 2, BmpGreys(), "\0\3\x12\x30\1\x10\0\0\0\5\x32\x13\x20\0\0\1"s};
  EXPECT_THAT(odd.Decode(), ElementsAre(3, 2, 1, 3, 1, 2, 3, 1));
  const TestBmp leaving{2, 1, 8, 1, BmpGreys(), "\1\1\0\2\xFF\xFF\1\2"s};
  EXPECT_THAT(leaving.Decode(), ElementsAre(1, 0));
}

TEST(Bmp, RefusesRunsThatEndBeforeTheLastRow) {
  const TestBmp early{2, 3, 8, 1, BmpGreys(), "\2\1\0\0\0\1"s};
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"damaged BMP"}, [&] { early.Decode(); }));
}

TEST(Bmp, ReadsAPaletteAtItsOwnDepth) {
  EXPECT_THAT((TestBmp{4, 1, 2, 0, BmpGreys(), "\x1B"}).Decode(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT((TestBmp{2, 1, 8, 0, BmpWords({0, 0xFFFFFF}), "\1\0"s}).Decode(),
              ElementsAre(255, 255, 255, 0, 0, 0));
}

TEST(Bmp, ScalesMasksOfAnyWidth) {
  const TestBmp narrow{1, 1, 16, 6, BmpWords({0xF00, 0xF0, 0xF, 0xF000}), "\x2F\x81"};
  EXPECT_THAT(narrow.Decode(), ElementsAre(0x11, 0x22, 0xFF, 0x88));
  const TestBmp wide{1, 1, 32, 3, BmpWords({0x3FF00000, 0xFFC00, 0x3FF}), BmpWords({0x3FF00200})};
  EXPECT_THAT(wide.Decode(), ElementsAre(255, 0, 127));
}

TEST(Bmp, AlphaThatIsAllZeroHidesNothing) {
  TestBmp bmp{2, 1, 32, 6, BmpWords({0xFF, 0xFF00, 0xFF0000, 0xFF000000}), "abc\0def\0"s};
  EXPECT_THAT(bmp.Decode(), ElementsAre('a', 'b', 'c', 255, 'd', 'e', 'f', 255));
  bmp.pixels.back() = 1;
  EXPECT_THAT(bmp.Decode(), ElementsAre('a', 'b', 'c', 0, 'd', 'e', 'f', 1));
}

TEST(Bmp, ForgivesAnUntidyFileHeader) {
  const std::string file = ImageFixture("palette-1.bmp");
  const std::vector<uint8_t> pixels = DecodeImage(file, "a.bmp").pixels;
  for (const std::string& fields : {"junk\x3E\0\0\0"s, BmpWords({0, 0}), BmpWords({0, 54})}) {
    EXPECT_EQ(DecodeImage(std::string(file).replace(6, 8, fields), "a.bmp").pixels, pixels);
  }
}

TEST(Bmp, RefusesABadHeaderBeforeAnyPixel) {
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{10000, 10000}.Bytes(), "truncated BMP"));
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{1, INT32_MIN}.Bytes(), "1x2147483648 pixels"));
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{-1, 1}.Bytes(), "its size"));
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{1, 0}.Bytes(), "its size"));
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{}.Bytes().replace(14, 1, "\7"), "its header"));
  EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{}.Bytes().replace(10, 1, "\7"), "within its header"));
  for (const std::string& masks :
       {BmpWords({5, 2, 8}), BmpWords({3, 2, 4}), BmpWords({0, 0, 0}), BmpWords({1, 2, 0x10000})}) {
    EXPECT_TRUE(IsBmpHeaderRefused(TestBmp{1, 1, 16, 3, masks, "ab"}.Bytes(), "masks"));
  }
  for (const TestBmp& rare : {TestBmp{1, 1, 64}, {1, 1, 0, 5}, {1, 1, 24, 1}, {1, 1, 3}}) {
    EXPECT_TRUE(IsBmpHeaderRefused(rare.Bytes(), "rare kind", ErrorKind::kUnsupported));
  }
}

TEST(Bmp, ItsDataUrlNamesItsType) {
  EXPECT_THAT(MakeDataUrl(ImageFixture("rgb.bmp")), testing::StartsWith("data:image/bmp;"));
}

}  // namespace
}  // namespace deltafin::image
