#include "server/page.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace deltafin::server {
namespace {

PageFile FileAt(std::string_view path) { return FindPageFile(path).value_or(PageFile{}); }

TEST(Page, EachFileIsServedByteForByte) {
  EXPECT_EQ(FileAt("/").bytes, Slurp("src/server/page/index.html"));
  for (const auto& file : std::filesystem::directory_iterator("src/server/page"))
    EXPECT_EQ(FileAt("/page/" + file.path().filename().string()).bytes, Slurp(file)) << file.path();
}

TEST(Page, TheTypeFollowsTheExtension) {
  EXPECT_EQ(FileAt("/").content_type, "text/html; charset=utf-8");
  EXPECT_EQ(FileAt("/page/base.css").content_type, "text/css; charset=utf-8");
  EXPECT_EQ(FileAt("/page/main.js").content_type, "text/javascript; charset=utf-8");
  EXPECT_EQ(FileAt("/page/icon.svg").content_type, "image/svg+xml");
}

TEST(Page, NoOtherPathLeadsToAFile) {
  for (const char* path : {"", "/page/", "/main.js", "/else/main.js", "/page/../page.cc"})
    EXPECT_FALSE(FindPageFile(path)) << path;
}

}  // namespace
}  // namespace deltafin::server
