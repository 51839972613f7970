#include "image/image.h"

#include <gmock/gmock.h>

#include "image/fixtures.h"
#include "support/errors.h"

namespace deltafin::image {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

constexpr const char* kSamples[] = {
    "rgba.png",         "grey-2-turned.png",    "rgb.jpg",           "progressive-turned.jpg",
    "lossy-alpha.webp", "lossless-turned.webp", "animation.webp",    "interlaced.gif",
    "inset-clear.gif",  "local-palette.gif",    "palette-4-os2.bmp", "rle-4.bmp",
    "rle-8.bmp",        "rgb-565.bmp",          "rgba.bmp"};

void ExpectHeaderRefused(const std::string& file, ErrorKind kind, std::string_view phrase) {
  EXPECT_TRUE(FailsWith(kind, {"my file", phrase}, [&] { MeasureImage(file, "my file"); }));
  EXPECT_TRUE(FailsWith(kind, {"my file", phrase}, [&] { DecodeImage(file, "my file"); }));
}

testing::AssertionResult IsInvalid(const std::string& file, std::string_view phrase) {
  return FailsWith(ErrorKind::kInvalidInput, {phrase}, [&] { DecodeImage(file, "my file"); });
}

// Overwrites bytes of rgb.jpg, counting from the marker of its frame header.
std::string EditFrameHeader(size_t offset, const std::string& bytes) {
  std::string jpeg = ImageFixture("rgb.jpg");
  return jpeg.replace(jpeg.find("\xFF\xC0") + offset, bytes.size(), bytes);
}

std::string JpegClaiming(size_t width, size_t height) {
  return EditFrameHeader(5, BigEndian(height, 2) + BigEndian(width, 2));
}

// One grey block, with a scan for its DC value and then two for each of that many coefficients.
std::string ProgressiveJpeg(size_t coefficients) {
  const auto segment = [](char marker, const std::string& data) {
    return "\xFF"s + marker + BigEndian(data.size() + 2, 2) + data;
  };
  const auto scan = [&](size_t coefficient, char bit_positions) {
    return segment('\xDA', "\1\1\0"s + std::string(2, coefficient) + bit_positions) + '\x7F';
  };
  const std::string one_code = "\1"s + std::string(16, '\0');
  std::string jpeg = "\xFF\xD8" + segment('\xDB', '\0' + std::string(64, '\1')) +
                     segment('\xC2', "\x08\0\x08\0\x08\1\1\x11\0"s) +
                     segment('\xC4', '\0' + one_code + '\x10' + one_code) + scan(0, 0);
  for (size_t i = 1; i <= coefficients; ++i) jpeg += scan(i, 0x01) + scan(i, 0x10);
  return jpeg + "\xFF\xD9";
}

TEST(Bitmap, NamesOtherFormats) {
  for (const auto& [start, format] : std::vector<std::pair<std::string, std::string>>{
           {"II*\0"s, "TIFF"},
           {"MM\0*"s, "TIFF"},
           {"\0\0\0\030ftypheic"s, "HEIC"},
           {"\0\0\0\034ftypavif"s, "AVIF"},
           {"\xEF\xBB\xBF<?xml version=\"1.0\"?>\n<svg ", "SVG"},
           {"%PDF-1.7", "PDF"}}) {
    ExpectHeaderRefused(start + "and so on", ErrorKind::kUnsupported, "in " + format + " format");
  }
  for (const char* text : {"BMW makes cars", "about <svg>", "RIFF1234WAVE", "\xFF"}) {
    ExpectHeaderRefused(text, ErrorKind::kUnsupported,
                        "is not a PNG, JPEG, WebP, GIF or BMP image");
  }
}

TEST(Bitmap, RefusesAnEmptyFile) { ExpectHeaderRefused("", ErrorKind::kInvalidInput, "is empty"); }

TEST(Bitmap, RefusesTooManyPixelsFromTheHeader) {
  const auto expect_refused = [](const std::string& file, const std::string& size) {
    ExpectHeaderRefused(file, ErrorKind::kInvalidInput,
                        size + " pixels, and the limits are 110 megapixels and 65500");
  };
  EXPECT_EQ(MeasureImage(GreyPng(11000, 10000, 8, ""), "a.png"), (ImageSize{11000, 10000}));
  expect_refused(GreyPng(11000, 10001, 8, ""), "11000x10001");
  expect_refused(GreyPng(1, 65501, 8, ""), "1x65501");
  expect_refused(GreyPng(2'000'000'000, 2'000'000'000, 8, ""), "2000000000x2000000000");
  expect_refused(JpegClaiming(20000, 10000), "20000x10000");
  expect_refused(JpegClaiming(65535, 1), "65535x1");
  expect_refused(ImageFixture("lossy.webp").replace(26, 4, "\xFF\x3F\xFF\x3F"), "16383x16383");
}

TEST(Bitmap, RefusesAFileCutAnywhere) {
  constexpr size_t kLongestSignature = 12;
  for (const std::string name : kSamples) {
    const std::string file = ImageFixture(name);
    // End markers, and the padding of a BMP's last row, come after all of the pixels.
    const size_t needed = file.size() - (name.ends_with(".jpg")   ? 2
                                         : name.ends_with(".gif") ? 1
                                         : name.ends_with(".bmp") ? 4
                                                                  : 0);
    for (size_t length = kLongestSignature; length < needed; ++length) {
      ASSERT_TRUE(IsInvalid(file.substr(0, length), "truncated")) << name << " cut to " << length;
    }
  }
}

TEST(Bitmap, RefusesDamageRatherThanMakingUpPixels) {
  std::string png = ImageFixture("rgba.png");
  png[png.size() / 2] ^= 1;
  EXPECT_TRUE(IsInvalid(png, "damaged PNG"));
  EXPECT_TRUE(IsInvalid(GreyPng(2, 2, 8, "\0ab"s), "damaged PNG"));
  std::string transparency = ImageFixture("palette-alpha.png");
  transparency[transparency.find("tRNS") + 4] ^= 1;
  ExpectHeaderRefused(transparency, ErrorKind::kInvalidInput, "tRNS: CRC error");

  const std::string jpeg = ImageFixture("rgb.jpg");
  EXPECT_TRUE(IsInvalid(jpeg.substr(0, jpeg.size() - 50) + "\xFF\xD9", "premature end"));
  ExpectHeaderRefused(JpegClaiming(0, 13), ErrorKind::kInvalidInput, "damaged JPEG");

  ExpectHeaderRefused(ImageFixture("lossy.webp").replace(23, 3, "abc"), ErrorKind::kInvalidInput,
                      "damaged WebP");
  EXPECT_TRUE(IsInvalid(ImageFixture("lossy.webp").replace(26, 4, "\0\4\0\4"s), "damaged WebP"));
}

TEST(Bitmap, RefusesRareKindsOfJpeg) {
  ExpectHeaderRefused(EditFrameHeader(4, "\x0C"), ErrorKind::kUnsupported, "12-bit");
  ExpectHeaderRefused(EditFrameHeader(1, "\xC5"), ErrorKind::kUnsupported, "rare kind");
}

TEST(Bitmap, BoundsTheScansOfAJpeg) {
  EXPECT_EQ(DecodeImage(ProgressiveJpeg(49), "a.jpg").pixels, std::vector<uint8_t>(64, 128));
  EXPECT_TRUE(IsInvalid(ProgressiveJpeg(50), "more than 100 scans"));
}

TEST(Bitmap, ChangedBytesGiveAnErrorOrTheMeasuredSizeAndPrintNothing) {
  testing::internal::CaptureStderr();
  for (const char* name : kSamples) {
    const std::string original = ImageFixture(name);
    for (size_t offset = 0; offset < original.size(); ++offset) {
      std::string file = original;
      file[offset] ^= 1 << offset % 8;
      try {
        const Bitmap image = DecodeImage(file, name);
        EXPECT_EQ(image.size, MeasureImage(file, name)) << name << " at " << offset;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::StartsWith(name));
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Bitmap, IgnoresWhatFollowsTheImage) {
  for (const char* name : kSamples) {
    const std::string file = ImageFixture(name);
    EXPECT_EQ(DecodeImage(file + ImageFixture("grey.jpg") + "more", name).pixels,
              DecodeImage(file, name).pixels)
        << name;
  }
}

TEST(Bitmap, IgnoresStrayBytesBetweenTheSegmentsOfAJpeg) {
  const std::string jpeg = ImageFixture("rgb.jpg");
  const std::string untidy = std::string(jpeg).insert(jpeg.find("\xFF\xC0"), "stray");
  EXPECT_EQ(DecodeImage(untidy, "a.jpg").pixels, DecodeImage(jpeg, "a.jpg").pixels);
}

TEST(Bitmap, SkipsLargeMetadataInAPng) {
  const std::string profile = PngChunk("iCCP", std::string(9'000'000, 'x'));
  EXPECT_THAT(DecodeImage(GreyPng(2, 1, 8, "\0ab"s, profile), "a.png").pixels,
              ElementsAre('a', 'b'));
}

TEST(Bitmap, ScalesATransparentGreyWithThePixels) {
  const Bitmap image = DecodeImage(GreyPng(4, 1, 2, "\0\x1B"s, PngChunk("tRNS", "\0\2"s)), "a.png");
  EXPECT_THAT(image.pixels, ElementsAre(0, 85, 170, 255));
  EXPECT_EQ(image.transparent_colour, (Rgb{170, 170, 170}));
}

TEST(Bitmap, MatchesATransparentGreyOnAllSixteenBits) {
  const Bitmap image = DecodeImage(GreyPng(2, 1, 16, "\0abac"s, PngChunk("tRNS", "ab")), "a.png");
  EXPECT_EQ(image.format, PixelFormat::kGreyAlpha);
  EXPECT_THAT(image.pixels, ElementsAre('a', 0, 'a', 255));
}

}  // namespace
}  // namespace deltafin::image
