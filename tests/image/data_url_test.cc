#include "image/data_url.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace deltafin::image {
namespace {

TEST(Base64, TakesEitherAlphabetWhitespaceAndMissingPadding) {
  EXPECT_EQ(DecodeBase64(""), "");
  EXPECT_EQ(DecodeBase64("Zm9vYmFy"), "foobar");
  EXPECT_EQ(DecodeBase64("Zm9vYg=="), "foob");
  EXPECT_EQ(DecodeBase64("Zm9vYg"), "foob");
  EXPECT_EQ(DecodeBase64(" Zm9v\r\nYm\tE=\n"), "fooba");
  EXPECT_EQ(DecodeBase64("+/+/AA=="), std::string("\xFB\xFF\xBF\0", 4));
  EXPECT_EQ(DecodeBase64("-_-_"), "\xFB\xFF\xBF");
}

TEST(Base64, SaysWhatIsWrong) {
  for (const auto& bad : {std::pair{"Zm9v*mFy", "'*' at offset 4"},
                          {"Zm\xC3\xA9", "the byte 0xC3 at offset 2"},
                          {"Zg==Zg==", "after the padding"},
                          {"Zm9vY", "middle of a byte"},
                          {"data:image/png;base64,Zg==", "what follows the comma"}}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"image 2", bad.second},
                          [&] { DecodeBase64(bad.first, "image 2"); }));
  }
}

TEST(DataUrl, GivesTheBytesWhateverTheType) {
  for (const char* url : {"data:image/png;base64,Zm9v", "data:;base64,Zm9v",
                          " DATA:text/plain;charset=utf-8; BASE64,Zm9v\n"}) {
    EXPECT_EQ(ReadDataUrl(url), "foo") << url;
  }
}

TEST(DataUrl, RefusesOtherUrlsAndPaths) {
  for (const char* url : {"https://example.invalid/a.png", "http://example.invalid/a.png",
                          "file:///photos/a.png", "/photos/a.png", "a.png"}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported,
                          {"fetches no URL and opens no path", "send a data URL"},
                          [&] { ReadDataUrl(url); }));
  }
}

TEST(DataUrl, RefusesAMalformedOne) {
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"empty"}, [] { ReadDataUrl(" "); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"without a comma"},
                        [] { ReadDataUrl("data:image/png;base64"); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"not marked as base64"},
                        [] { ReadDataUrl("data:image/png,Zm9v"); }));
}

}  // namespace
}  // namespace deltafin::image
