#include "weights/spine/ring.h"

#include <gtest/gtest.h>

#include <utility>

#include "base/random.h"

namespace deltafin {
namespace {

TEST(Ring, RangesInUseNeverOverlap) {
  constexpr size_t kBytes = 100;
  Ring ring(kBytes);
  std::deque<std::pair<size_t, size_t>> taken;
  RandomStream random(1, 0);
  size_t most_at_once = 0;
  for (int step = 0; step < 10'000; ++step) {
    const size_t bytes = 1 + random.NextBits() % (step % 50 == 0 ? kBytes : 20);
    while (!ring.HasRoom(bytes)) {
      ASSERT_FALSE(taken.empty()) << "an empty ring must take " << bytes;
      ring.ReturnOldest();
      taken.pop_front();
    }
    const size_t begin = ring.Take(bytes);
    ASSERT_LE(begin + bytes, kBytes);
    for (const auto& [other, end] : taken) ASSERT_TRUE(begin >= end || begin + bytes <= other);
    taken.emplace_back(begin, begin + bytes);
    most_at_once = std::max(most_at_once, taken.size());
  }
  EXPECT_GE(most_at_once, 10);
}

}  // namespace
}  // namespace deltafin
