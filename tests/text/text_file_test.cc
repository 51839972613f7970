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
  for (const char* bytes : {"é\n🐟", "é\r\n🐟", "\xEF\xBB\xBFé\r\n🐟"}) {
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
  EXPECT_TRUE(IsRefusedAsText("H\0i\0\n\0"sv, "byte 2 of line 1 is 0x00"));
  EXPECT_TRUE(IsRefusedAsText("\xFF\xFE\xE9\0\r\0\n\0"sv, "byte 1 of line 1 is 0xFF"));
  EXPECT_TRUE(IsRefusedAsText("\xFE\xFF\0\xE9\0\r\0\n"sv, "byte 1 of line 1 is 0xFE"));
  EXPECT_TRUE(IsRefusedAsText("\0\0\xFE\xFF\0\0\0H"sv, "byte 1 is 0x00"));
  EXPECT_TRUE(IsRefusedAsText("\x89PNG\r\n\x1A\n\0\0"sv, "byte 1 of line 1 is 0x89"));
}

TEST(ReadUncheckedLines, KeepsABadLineButRefusesUtf16AsAWhole) {
  const TempFolder folder;
  Spit(folder / "lines", "\xEF\xBB\xBFone\r\ncaf\xE9\r\n");
  EXPECT_EQ(ReadUncheckedLines(folder / "lines"), (std::vector<std::string>{"one", "caf\xE9"}));
  for (const std::string_view bytes : {"\xFF\xFE\n\0{\0}\0"sv, "\n\0{\0}\0"sv, "\0{\0}\0\n"sv}) {
    Spit(folder / "lines", bytes);
    EXPECT_TRUE(FailsWith(ErrorKind::kInvalidInput, {"lines is not", "of line", "as UTF-8"},
                          [&] { ReadUncheckedLines(folder / "lines"); }));
  }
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
  Spit(folder / "input", "\xEF\xBB\xBFH\r\n");
  ASSERT_NE(std::freopen((folder / "input").c_str(), "rb", stdin), nullptr);
  EXPECT_EQ(ReadStandardInput(), "H\n");
}

}  // namespace
}  // namespace deltafin::text
