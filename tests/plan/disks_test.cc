#include "plan/disks.h"

#include "support/files.h"

#ifdef __linux__
#include <sys/sysmacros.h>

namespace deltafin::plan {
namespace {

TEST(Disks, PartitionsAndTheVolumesOnThemAreTheirDisk) {
  namespace fs = std::filesystem;
  const TempFolder root;
  const fs::path devices = root / "sys/devices";
  fs::create_directories(root / "sys/dev/block");
  unsigned count = 0;
  const auto add = [&](const fs::path& name, const std::vector<fs::path>& below = {}) {
    fs::create_directories(devices / name / "slaves");
    if (name.has_parent_path()) Spit(devices / name / "partition", "1");
    for (const fs::path& other : below) {
      fs::create_symlink(devices / other, devices / name / "slaves" / other.filename());
    }
    fs::create_symlink(devices / name, root / "sys/dev/block" / ("259:" + std::to_string(++count)));
    return DiskOf(makedev(259, count), root.path());
  };
  const std::string first = add("nvme0n1/nvme0n1p1");
  EXPECT_EQ(add("nvme0n1/nvme0n1p2"), first);
  EXPECT_EQ(add("dm-0", {"nvme0n1/nvme0n1p2"}), first);
  EXPECT_EQ(add("dm-1", {"dm-0"}), first);
  EXPECT_NE(add("nvme1n1/nvme1n1p1"), first);
  EXPECT_NE(add("md0", {"nvme0n1/nvme0n1p1", "nvme1n1/nvme1n1p1"}), first);
  // A tmpfs has no device.
  EXPECT_NE(DiskOf(makedev(0, 30), root.path()), DiskOf(makedev(0, 31), root.path()));
}

}  // namespace
}  // namespace deltafin::plan
#endif
