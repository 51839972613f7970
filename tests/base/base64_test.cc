#include "base/base64.h"

#include <gtest/gtest.h>

#include <cctype>
#include <cstdint>

namespace deltafin {
namespace {

TEST(Base64, EncodesWithPadding) {
  EXPECT_EQ(EncodeBase64(""), "");
  EXPECT_EQ(EncodeBase64("foob"), "Zm9vYg==");
  EXPECT_EQ(EncodeBase64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(EncodeBase64("\xFB\xFF\xBF"), "+/+/");
}

TEST(Base64, TakesEitherAlphabetWhitespaceAndAnyPadding) {
  EXPECT_EQ(DecodeBase64(""), "");
  EXPECT_EQ(DecodeBase64("Zm9vYmFy"), "foobar");
  for (const char* text : {"Zm9vYg==", "Zm9vYg", "Zm9vYg=", "Zm9vYg= =\n=", "Zm9\fvY\vg"})
    EXPECT_EQ(DecodeBase64(text), "foob") << text;
  EXPECT_EQ(DecodeBase64(" Zm9v\r\nYm\tE=\n"), "fooba");
  EXPECT_EQ(DecodeBase64("+/+/AA=="), std::string("\xFB\xFF\xBF\0", 4));
  EXPECT_EQ(DecodeBase64("-_-_"), "\xFB\xFF\xBF");
}

TEST(Base64, RefusesEveryOtherByteWhereverItIs) {
  for (int byte = 0; byte < 256; ++byte) {
    const char code = static_cast<char>(byte);
    if (std::isalnum(byte) != 0 || std::string_view("+/-_= \t\r\n\f\v").find(code) != SIZE_MAX)
      continue;
    for (const size_t at : {0, 3, 4095, 4096, 4103}) {
      std::string text(4104, 'A');
      text[at] = code;
      EXPECT_EQ(DecodeBase64(text), std::nullopt) << byte << " at " << at;
    }
  }
}

TEST(Base64, DecodesAcrossBlocks) {
  for (const size_t size : {3071, 3072, 3073, 3074, 6144, 10'000}) {
    std::string bytes;
    for (size_t i = 0; i < size; ++i) bytes += static_cast<char>(i * 7 + i / 256);
    std::string text = EncodeBase64(bytes);
    EXPECT_EQ(DecodeBase64(text), bytes) << size;
    for (size_t at = 75; at < text.size(); at += 77) text.insert(at, "\r\n");
    EXPECT_EQ(DecodeBase64(text + "\n"), bytes) << size;
  }
}

}  // namespace
}  // namespace deltafin
