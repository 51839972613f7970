#include "base/system/mac_memory.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/sizes.h"

namespace deltafin {
namespace {

TEST(MacMemory, AFullFileCacheIsNotAllSpare) {
  MacMemory memory = {.installed_bytes = 64 * kGiB,
                      .free_bytes = 2 * kGiB,
                      .file_bytes = 40 * kGiB,
                      .anonymous_bytes = 18 * kGiB,
                      .purgeable_bytes = 1 * kGiB};
  EXPECT_EQ(SpareBytes(memory), 33 * kGiB);
  memory.file_bytes = 9 * kGiB;
  EXPECT_EQ(SpareBytes(memory), 3 * kGiB);
}

// As after a download: all that the system does not need is file cache.
TEST(MacMemory, AnIdleMacOfAnySizeIsKeptBelowTheShareThatIsKnownToBeFast) {
  for (const size_t gib : {8, 16, 24, 36, 48, 64, 96, 128, 192, 256, 512}) {
    const MacMemory memory = {
        .installed_bytes = gib * kGiB, .file_bytes = (gib - 2) * kGiB, .anonymous_bytes = kGiB};
    const size_t budget = std::min(SpareBytes(memory), MostDefaultBytes(memory));
    EXPECT_LE(budget, memory.installed_bytes / 64 * 46) << gib << " GiB";
    EXPECT_GE(budget, memory.installed_bytes / 3 * 2) << gib << " GiB";
  }
}

}  // namespace
}  // namespace deltafin
