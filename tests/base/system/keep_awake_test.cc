#include "base/system/keep_awake.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "support/files.h"

namespace deltafin {
namespace {

TEST(KeepAwake, RunsCaffeinateForThisProcessUntilItIsDestroyed) {
  const TempFolder folder;
  const std::filesystem::path program = folder / "caffeinate";
  Spit(program, "#!/bin/sh\necho $$ \"$@\" >\"$0.said\"\nexec /bin/sleep 600\n");
  ASSERT_EQ(chmod(program.c_str(), 0700), 0);
  ASSERT_EQ(mkfifo((folder / "caffeinate.said").c_str(), 0600), 0);
  pid_t child = 0;
  {
    const KeepAwake awake(program.c_str());
    std::istringstream said(Slurp(folder / "caffeinate.said"));
    std::string arguments;
    std::getline(said >> child, arguments);
    EXPECT_EQ(arguments, " -i -w " + std::to_string(getpid()));
    EXPECT_EQ(getpgid(child), child);
  }
  EXPECT_NE(kill(child, 0), 0);
}

}  // namespace
}  // namespace deltafin
