#include "base/system/machine.h"

#include <map>

#include "support/files.h"

namespace deltafin {
namespace {

GroupLimits LimitsOf(const std::string& membership,
                     const std::map<std::string, std::string>& files) {
  const TempFolder root;
  std::filesystem::create_directories(root / "proc/self");
  Spit(root / "proc/self/cgroup", membership);
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root / "sys/fs/cgroup" / name;
    std::filesystem::create_directories(path.parent_path());
    Spit(path, text);
  }
  return ReadGroupLimits(root.path());
}

TEST(GroupLimits, TheTightestAncestorBinds) {
  const GroupLimits limits =
      LimitsOf("0::/a/b\n", {{"a/memory.max", "9000\n"},
                             {"a/memory.high", "8000\n"},
                             {"a/memory.current", "5000\n"},
                             {"a/memory.stat", "active_file 1000\ninactive_file 2000\n"},
                             {"a/cpu.max", "250000 100000\n"},
                             {"a/b/memory.max", "max\n"},
                             {"a/b/cpu.max", "max 100000\n"}});
  EXPECT_EQ(limits.free_memory_bytes, 6000);
  EXPECT_EQ(limits.cores, 3);
}

TEST(GroupLimits, VersionOneInAContainerThatSeesOnlyItsOwnGroup) {
  const GroupLimits limits =
      LimitsOf("5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n",
               {{"memory/memory.limit_in_bytes", "4000\n"},
                {"memory/memory.usage_in_bytes", "1500\n"},
                {"memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n"},
                {"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
                {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.free_memory_bytes, 3000);
  EXPECT_EQ(limits.cores, std::nullopt);
}

}  // namespace
}  // namespace deltafin
