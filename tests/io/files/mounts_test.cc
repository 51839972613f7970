#include "io/files/mounts.h"

#include <gtest/gtest.h>

#include "io/files/file.h"
#include "support/files.h"

namespace deltafin::io {
namespace {

#ifdef __linux__

TEST(Mounts, TheDeepestFileSystemHoldsAPath) {
  EXPECT_EQ(FindMount("/proc/version").point, "/proc");
  EXPECT_EQ(FindMount("/proc/version").type, "proc");
  EXPECT_EQ(FindMount("/processes").point, "/");
}

TEST(Mounts, AListedDriveThatIsNotMountedIsFound) {
  const TempFolder folder;
  WriteWholeFile(folder / "fstab",
                 "# drives\n"
                 "UUID=1 / ext4 defaults 0 1\n"
                 "proc /proc proc defaults 0 0\n"
                 "UUID=2 none swap sw 0 0\n"
                 "UUID=3 /absent/fast\\040ssd/ ext4 nofail 0 2\n");
  const auto find = [&](const char* path) {
    return FindEmptyMountPoint(path, (folder / "fstab").c_str());
  };
  EXPECT_EQ(find("/absent/fast ssd/k3"), "/absent/fast ssd");
  EXPECT_EQ(find("/absent/fast ssd 2/k3"), "");
  EXPECT_EQ(find("/proc/version"), "");
}

#endif

}  // namespace
}  // namespace deltafin::io
