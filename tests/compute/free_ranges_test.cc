#include "compute/gpu/free_ranges.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace deltafin::gpu {
namespace {

// The blocks touch, and each address has a plain record of whether it is free.
TEST(FreeRanges, AgreesWithAMapOfEveryAddress) {
  constexpr size_t kBlockBytes = 32;
  constexpr size_t kBlocks = 4;
  const std::string absent(kBlockBytes, '-');
  const std::string unused(kBlockBytes, '.');
  std::vector<std::string> blocks(kBlocks, absent);
  std::vector<std::pair<uint64_t, size_t>> taken;
  FreeRanges ranges;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)

  const auto take = [&](size_t bytes) {
    const std::string room(bytes, '.');
    const std::optional<uint64_t> start = ranges.Take(bytes);
    EXPECT_EQ(start.has_value(), std::ranges::any_of(blocks, [&](const std::string& block) {
                return block.find(room) != std::string::npos;
              }));
    if (!start) return false;
    std::string& block = blocks.at(*start / kBlockBytes);
    EXPECT_EQ(block.substr(*start % kBlockBytes, bytes), room);
    block.replace(*start % kBlockBytes, bytes, bytes, '#');
    taken.emplace_back(*start, bytes);
    return true;
  };

  for (size_t step = 0; step < 20'000 && !HasFailure(); ++step) {
    if (taken.empty() || random() % 2 == 0) {
      const size_t bytes = 1 + random() % 12;
      const auto missing = std::ranges::find(blocks, absent);
      if (take(bytes) || missing == blocks.end()) continue;
      *missing = unused;
      ranges.AddBlock(
          {static_cast<uint64_t>((missing - blocks.begin()) * kBlockBytes), kBlockBytes});
      EXPECT_TRUE(take(bytes));
    } else {
      std::swap(taken[random() % taken.size()], taken.back());
      const auto [start, bytes] = taken.back();
      taken.pop_back();
      std::string& block = blocks[start / kBlockBytes];
      block.replace(start % kBlockBytes, bytes, bytes, '.');
      EXPECT_EQ(ranges.GiveBack(start, bytes),
                block == unused ? std::optional(start - start % kBlockBytes) : std::nullopt);
      if (block == unused) block = absent;
    }
  }
}

TEST(FreeRanges, SplittingABlockLeavesOnlyWhatIsTaken) {
  FreeRanges ranges;
  ranges.AddBlock({100, 10});
  for (uint64_t start = 100; start < 108; start += 2) ASSERT_EQ(ranges.Take(2), start);
  ranges.AddBlock({110, 10});
  ranges.GiveBack(102, 2);

  EXPECT_EQ(ranges.Split(100), (std::vector<FreeRanges::Range>{{100, 2}, {104, 4}}));
  EXPECT_EQ(ranges.Take(1), 110);
  EXPECT_EQ(ranges.GiveBack(100, 2), 100);
  EXPECT_EQ(ranges.GiveBack(106, 2), std::nullopt);
  EXPECT_EQ(ranges.GiveBack(104, 2), 104);
}

}  // namespace
}  // namespace deltafin::gpu
