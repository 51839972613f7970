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
    const size_t budget = std::min(AvailableBytes(memory), MostDefaultBytes(memory));
    EXPECT_LE(budget, memory.installed_bytes / 64 * 46) << gib << " GiB";
    EXPECT_GE(budget, memory.installed_bytes / 3 * 2) << gib << " GiB";
  }
}

// XNU's rule for going from normal to a warning, once `bytes` are wired.
bool WarnsAfterWiring(const MacMemory& memory, size_t bytes) {
  return memory.free_bytes + memory.file_bytes + memory.anonymous_bytes <
         memory.compressor_bytes + bytes;
}

TEST(MacMemory, WiringTheBudgetBringsNoWarningThoughTheCompressorIsLarge) {
  const MacMemory memory = {.installed_bytes = 32 * kGiB,
                            .free_bytes = 18 * kGiB,
                            .file_bytes = kGiB,
                            .anonymous_bytes = 3 * kGiB,
                            .compressor_bytes = 7 * kGiB};
  ASSERT_TRUE(WarnsAfterWiring(memory, SpareBytes(memory)));
  EXPECT_FALSE(WarnsAfterWiring(memory, AvailableBytes(memory)));
  EXPECT_GT(AvailableBytes(memory), 11 * kGiB);
  EXPECT_FALSE(WarnsAfterWiring(memory, PressureOfMac(memory, 1).room_bytes));
}

TEST(MacMemory, AMacWithNothingSpareStillHasABudget) {
  MacMemory memory = {.installed_bytes = 32 * kGiB,
                      .file_bytes = 10 * kGiB,
                      .anonymous_bytes = 17 * kGiB,
                      .compressor_bytes = 2 * kGiB};
  ASSERT_EQ(SpareBytes(memory), 0);
  // Compressing 8 GiB into 4 leaves 9, which is half as much again as the compressor's 6.
  EXPECT_EQ(AvailableBytes(memory), (10 + 4) * kGiB);
  EXPECT_EQ(MostDefaultBytes(memory), 7 * kGiB);
  memory = {
      .installed_bytes = 16 * kGiB, .anonymous_bytes = 6 * kGiB, .compressor_bytes = 7 * kGiB};
  EXPECT_EQ(AvailableBytes(memory), kGiB);
}

TEST(MacMemory, ABusyMacOf32GigabytesHasRoomForK3ByDefault) {
  const MacMemory memory = {.installed_bytes = 32 * kGiB,
                            .file_bytes = 8 * kGiB,
                            .anonymous_bytes = 15 * kGiB,
                            .compressor_bytes = 6 * kGiB};
  EXPECT_GT(MostDefaultBytes(memory), 4 * kGiB);
}

TEST(MacMemory, AWarningIsAShortageOnlyUntilEnoughIsFree) {
  MacMemory memory = {.installed_bytes = 64 * kGiB, .free_bytes = kGiB};
  EXPECT_EQ(PressureOfMac(memory, 1).shortage_bytes, 0);
  EXPECT_EQ(PressureOfMac(memory, 1).room_bytes, kGiB);
  EXPECT_EQ(PressureOfMac(memory, 2).shortage_bytes, 3 * kGiB);
  EXPECT_EQ(PressureOfMac(memory, 4).shortage_bytes, 7 * kGiB);
  memory.free_bytes = 5 * kGiB;
  EXPECT_EQ(PressureOfMac(memory, 2).shortage_bytes, 0);
  EXPECT_EQ(PressureOfMac(memory, 2).room_bytes, 0);
}

}  // namespace
}  // namespace deltafin
