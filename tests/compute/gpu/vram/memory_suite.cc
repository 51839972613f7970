#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/sizes.h"
#include "compute/gpu/card.h"
#include "support/errors.h"

namespace deltafin {
namespace {

std::unique_ptr<Backend> MakeWithVram(size_t vram_bytes) {
  return TestCard().make(
      {.memory = std::make_shared<Memory>(64 * kMiB), .vram_bytes = vram_bytes, .widest_row = 256});
}

TEST(GpuMemory, ABudgetBeyondTheCardIsRefused) {
  EXPECT_TRUE(
      FailsWith(ErrorKind::kOutOfMemory, {"--vram", "free"}, [] { MakeWithVram(100'000 * kGiB); }));
}

TEST(GpuMemory, ABudgetBelowTheBackEndsOwnNeedsIsRefused) {
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"raise --vram"}, [] { MakeWithVram(kMiB); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"raise --ram"},
                        [] { TestCard().make({.memory = std::make_shared<Memory>(kKiB)}); }));
}

TEST(GpuMemory, BothBudgetsAreEnforced) {
  const auto backend = MakeWithVram(1500 * kMiB);
  EXPECT_FALSE(backend->works_in_ram());
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"--vram", "a matrix"},
                        [&] { backend->pool().Allocate(1450 * kMiB, "a matrix"); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"--ram", "a matrix"},
                        [&] { backend->ram().Allocate(65 * kMiB, "a matrix"); }));
}

// Takes whole pages until the pool or the driver refuses, in pieces that every driver allows.
std::vector<Buffer> Fill(MemoryPool& pool) {
  std::vector<Buffer> buffers;
  while (pool.spare_bytes() >= 4 * kMiB) {
    Buffer buffer = pool.AllocateIfSpare(std::min(kGiB, RoundDown(pool.spare_bytes(), 2 * kMiB)));
    if (!buffer) break;
    buffers.push_back(std::move(buffer));
  }
  return buffers;
}

TEST(GpuMemory, AllOfTheDefaultBudgetCanBeAllocated) {
  const auto backend = MakeWithVram(0);
  MemoryPool& pool = backend->pool();
  EXPECT_GT(pool.spare_bytes(), FreeCardBytes() / 2);
  const std::vector<Buffer> all = Fill(pool);
  EXPECT_LT(pool.spare_bytes(), 4 * kMiB);
}

// Caches give way by their coldest entries, which lie anywhere.
TEST(GpuMemory, ScatteredExpertsMakeRoomForALargeBuffer) {
  constexpr size_t kExpertBytes = 17'547'264;
  const auto backend = MakeWithVram(0);
  MemoryPool& pool = backend->pool();
  std::vector<Buffer> experts;
  while (Buffer expert = pool.AllocateIfSpare(kExpertBytes)) experts.push_back(std::move(expert));
  EXPECT_LT(pool.spare_bytes(), pool.Footprint(kExpertBytes));
  for (size_t i = 0; i < experts.size(); i += 2) experts[i] = {};
  const std::vector<Buffer> large = Fill(pool);
  EXPECT_LT(pool.spare_bytes(), 4 * kMiB);
}

TEST(GpuMemory, ARefusalByTheDriverLeavesTheBackEndWorking) {
  const auto backend = MakeWithVram(0);
  const Buffer row = backend->pool().Allocate(sizeof(float), "a row");
  const auto rival = MakeWithVram(0);
  const Buffer taken = rival->pool().Allocate(kGiB, "a rival");
  const std::vector<Buffer> rest = Fill(backend->pool());
  // Some drivers never refuse, and spill into RAM instead.
  EXPECT_TRUE(backend->pool().spare_bytes() > kGiB / 2 || FreeCardBytes() == 0);

  float value = 1;
  backend->Zero(Rows::Dense(row.floats(), 1, 1));
  backend->Read(Rows::Dense(row.floats(), 1, 1), {&value, 1});
  EXPECT_EQ(value, 0);
}

TEST(GpuMemory, TheFootprintCoversWhatTheDriverTakes) {
  const auto backend = MakeWithVram(1500 * kMiB);
  MemoryPool& pool = backend->pool();
  for (const auto& [bytes, count] : {std::pair<size_t, size_t>(4, 20000),
                                     {5000, 4000},
                                     {300'000, 200},
                                     {700'000, 100},
                                     {1'100'000, 40},
                                     {2'200'000, 40},
                                     {17'547'264, 20}}) {
    const size_t free_before = FreeCardBytes();
    std::vector<Buffer> buffers(count);
    for (Buffer& buffer : buffers) {
      buffer = pool.Allocate(bytes, "a buffer");
      ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kDeviceAlignment, 0);
    }
    // The last page, or block of small buffers, may be partly empty.
    EXPECT_LE(free_before - FreeCardBytes(), count * pool.Footprint(bytes) + 8 * kMiB) << bytes;
  }
}

}  // namespace
}  // namespace deltafin
