#include "image/data_url.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace deltafin::image {
namespace {

TEST(DataUrl, TakesEitherAlphabetWhitespaceAndMissingPadding) {
  EXPECT_EQ(ReadDataUrl("data:;base64,"), "");
  EXPECT_EQ(ReadDataUrl("data:;base64, +/+/\r\n-_-_\tYg"),
            "\xFB\xFF\xBF\xFB\xFF\xBF"
            "b");
}

TEST(DataUrl, SaysWhatIsWrongWithTheBase64) {
  for (const auto& bad : {std::pair{"Zm9v*mFy", "'*' at offset 4"},
                          {"Zm\xC3\xA9", "the byte 0xC3 at offset 2"},
                          {"Zg==Zg==", "after the padding"},
                          {"Zm9vY", "middle of a byte"},
                          {"data:image/png;base64,Zg==", "what follows the comma"}}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"image 2", bad.second}, [&] {
      ReadDataUrl(std::string("data:;base64,") + bad.first, "image 2");
    }));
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
