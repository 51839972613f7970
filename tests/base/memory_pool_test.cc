#include "base/memory_pool.h"

#include "base/sizes.h"
#include "support/errors.h"

namespace deltafin {
namespace {

TEST(MemoryPool, CountsWholePagesUntilTheyAreFreed) {
  MemoryPool pool("--ram", kMiB, MakePageAllocator());
  Buffer kept;
  {
    Buffer first = pool.Allocate(1, "a byte");
    const Buffer second = pool.Reserve(100, "a share");
    EXPECT_EQ(pool.used_bytes(), pool.Footprint(1) + 100);
    kept = std::move(first);
  }
  EXPECT_EQ(pool.used_bytes(), pool.Footprint(1));
  kept = {};
  EXPECT_EQ(pool.spare_bytes(), kMiB);
}

TEST(MemoryPool, ReclaimsForThoseWhoInsist) {
  MemoryPool pool("--ram", kMiB, MakePageAllocator());
  Buffer cache = pool.AllocateIfSpare(kMiB);
  pool.set_reclaimer([&](size_t /*wanted_bytes*/) { cache = {}; });
  EXPECT_FALSE(pool.AllocateIfSpare(1));
  EXPECT_TRUE(cache);
  EXPECT_TRUE(pool.Allocate(1, "a byte"));
  EXPECT_FALSE(cache);
}

TEST(MemoryPool, NamesABudgetThatWouldDo) {
  MemoryPool pool("--vram", 1'000'000, MakePageAllocator());
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory,
                        {"1.00 MB", "the head", "--vram to at least 9.00 MB"},
                        [&] { pool.Allocate(5'500'000, "the head"); }));
  EXPECT_EQ(pool.used_bytes(), 0);
}

}  // namespace
}  // namespace deltafin
