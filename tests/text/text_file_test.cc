#include "text/text_file.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdio>
#include <thread>

#include "support/errors.h"
#include "support/files.h"

namespace deltafin::text {
namespace {

using namespace std::string_view_literals;

testing::AssertionResult IsRefusedAsText(std::string_view bytes, std::string_view phrase) {
  return FailsWith(ErrorKind::kInvalidInput, {"prompt.txt", phrase, "as UTF-8"},
                   [&] { DecodeText(bytes, "prompt.txt"); });
}

TEST(DecodeText, GivesTheSameTextHoweverItWasSaved) {
  for (const std::string_view bytes :
       {"é\n🐟"sv, "é\r\n🐟"sv, "\xEF\xBB\xBFé\r\n🐟"sv, "\xFF\xFE\xE9\0\r\0\n\0\x3D\xD8\x1F\xDC"sv,
        "\xFE\xFF\0\xE9\0\r\0\n\xD8\x3D\xDC\x1F"sv}) {
    EXPECT_EQ(DecodeText(bytes, "prompt.txt"), "é\n🐟");
  }
}

TEST(DecodeText, ChangesNothingElse) {
  for (const std::string_view text : {"", " a\rb\uFEFF\t\n\n", "\r"}) {
    EXPECT_EQ(DecodeText(text, "prompt.txt"), text);
  }
}

TEST(DecodeText, RefusesOtherEncodings) {
  EXPECT_TRUE(IsRefusedAsText("one\r\ncaf\xE9 au lait", "byte 4 of line 2 is 0xE9"));
  EXPECT_TRUE(IsRefusedAsText("\xE4\xBD", "byte 1 is 0xE4"));
  EXPECT_TRUE(IsRefusedAsText("H\0i\0"sv, "UTF-16 without a byte-order mark"));
  EXPECT_TRUE(IsRefusedAsText("\x89PNG\r\n\x1A\n\0\0"sv, "binary file"));
  EXPECT_TRUE(IsRefusedAsText("\xFF\xFE\0\0H\0\0\0"sv, "UTF-32"));
  EXPECT_TRUE(IsRefusedAsText("\xFF\xFEH\0i"sv, "middle of a character"));
  EXPECT_TRUE(IsRefusedAsText("\xFF\xFE\n\0\x3D\xD8"sv, "line 2 has half of a surrogate pair"));
}

TEST(ReadTextFile, ReadsAPipe) {
  const TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::string text(300'000, 'a');
  std::thread writer([&] { Spit(folder / "pipe", "\xEF\xBB\xBF" + text + "\r\n"); });
  const std::string read = ReadTextFile(folder / "pipe");
  writer.join();
  EXPECT_EQ(read, text + "\n");
}

TEST(ReadTextFile, RefusesWhatIsNoTextFile) {
  const TempFolder folder;
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"absent.txt"},
                        [&] { ReadTextFile(folder / "absent.txt"); }));
  EXPECT_TRUE(
      FailsWith(ErrorKind::kInvalidInput, {"is a folder"}, [&] { ReadTextFile(folder.path()); }));
  Spit(folder / "shard", "");
  std::filesystem::resize_file(folder / "shard", 300'000'000);
  EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"shard is over 256 MB"},
                        [&] { ReadTextFile(folder / "shard"); }));
}

TEST(ReadStandardInput, DecodesLikeAFile) {
  const TempFolder folder;
  Spit(folder / "input", "\xFF\xFEH\0\r\0\n\0"sv);
  ASSERT_NE(std::freopen((folder / "input").c_str(), "rb", stdin), nullptr);
  EXPECT_EQ(ReadStandardInput(), "H\n");
}

}  // namespace
}  // namespace deltafin::text
