#include "io/files/file.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "support/files.h"

namespace deltafin::io {
namespace {

// Exits with 0 if a library can open something, however many Files are open.
[[noreturn]] void OpenFilesUnderAMacsLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 256;
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<File> files;
  while (files.size() < 300) {
    files.push_back(File::OpenToRead(MiniPath("config.json")));
    if (close(dup(STDERR_FILENO)) != 0) std::_Exit(1);
  }
  std::_Exit(0);
}

TEST(File, ManyOpenFilesLeaveDescriptorsForOthers) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process has opened no File yet.
  EXPECT_EXIT(OpenFilesUnderAMacsLimit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace deltafin::io
