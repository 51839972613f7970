#include "server/byte_pool.h"

#include <gtest/gtest.h>

#include <future>
#include <memory>

namespace deltafin::server {
namespace {

TEST(BytePool, ALeaseCountsUntilItEndsEvenBeyondTheCapacity) {
  BytePool pool(10);
  BytePool::Lease kept(pool);
  kept.GrowWhenSpare(10);
  {
    BytePool::Lease lease(pool);
    lease.Grow(3);
    lease.Grow(4);
    EXPECT_EQ(pool.used(), 17);
  }
  EXPECT_EQ(pool.used(), 10);
}

TEST(BytePool, GrowingWhenSpareWaitsForAnotherLeaseToEnd) {
  BytePool pool(10);
  auto first = std::make_unique<BytePool::Lease>(pool);
  first->Grow(6);
  BytePool::Lease second(pool);
  const std::future<void> grown = std::async(std::launch::async, [&] { second.GrowWhenSpare(5); });
  EXPECT_EQ(grown.wait_for(std::chrono::milliseconds(10)), std::future_status::timeout);
  first.reset();
  grown.wait();
  EXPECT_EQ(pool.used(), 5);
}

}  // namespace
}  // namespace deltafin::server
