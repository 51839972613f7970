// Caches of random shapes and sizes, under random use.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/random.h"
#include "base/sizes.h"
#include "weights/experts/tiered_cache.h"

namespace deltafin {
namespace {

constexpr size_t kImageBytes = 64 * kKiB;

class RandomCache {
 public:
  explicit RandomCache(uint64_t seed) : random_(seed, 0) {
    shape_ = {.layers = 1 + Below(4), .experts = 4 + Below(12), .top_k = 1 + Below(3)};
    sizes_.cache_limit_bytes = Below(30) * kImageBytes;
    std::vector<MemoryPool*> tiers(1 + Below(3));
    for (size_t tier = 0; tier < tiers.size(); ++tier) {
      sizes_.slot_bytes[tier] = kImageBytes;
      sizes_.staging_slots[tier] = 1 + Below(3);
      const size_t slots = sizes_.staging_slots[tier] + Below(12);
      tiers[tier] = &pools_.emplace_back("--ram", slots * kImageBytes, MakePageAllocator());
    }
    cache_ = std::make_unique<TieredCache>(shape_, tiers, sizes_);
  }

  // Several experts are on their way at once, land in any order, and now and then fail to.
  void RunLayer(size_t layer) {
    std::vector<uint32_t> routes((1 + Below(3)) * shape_.top_k);
    for (uint32_t& expert : routes) expert = Below(1 + Below(shape_.experts));
    cache_->policy().BeginLayer(layer, routes);
    std::vector<TieredCache::Lease> wanted;
    for (const uint32_t expert : std::set(routes.begin(), routes.end()))
      wanted.push_back(cache_->Find(layer * shape_.experts + expert));
    if (Below(8) == 0) cache_->tier(Below(pools_.size())).Vacate(Below(6) * kImageBytes);

    std::vector<TieredCache::Lease> landing;
    while (!wanted.empty() || !landing.empty()) {
      while (!wanted.empty() && TakeSlots(wanted.back())) {
        landing.push_back(std::move(wanted.back()));
        wanted.pop_back();
      }
      ASSERT_FALSE(landing.empty()) << "a transit slot was lost";
      std::swap(landing[Below(landing.size())], landing.back());
      Land(landing.back());
      landing.pop_back();
    }
  }

  // Returns how many experts are kept.
  size_t CheckAll() {
    size_t kept = 0;
    for (size_t number = 0; number < shape_.expert_count(); ++number) {
      const std::optional<size_t> tier = cache_->policy().TierOf(number);
      if (!tier) continue;
      EXPECT_EQ(static_cast<size_t>(*cache_->tier(*tier).SlotOf(number).memory.data()), number);
      ++kept;
    }
    size_t held_bytes = 0;
    for (size_t tier = 0; tier < pools_.size(); ++tier) {
      const size_t bytes = cache_->tier(tier).HeldBytes();
      EXPECT_EQ(pools_[tier].used_bytes(), bytes + sizes_.staging_slots[tier] * kImageBytes);
      held_bytes += bytes;
    }
    EXPECT_LE(held_bytes, sizes_.cache_limit_bytes);
    EXPECT_LE(held_bytes / kImageBytes - kept, pools_.size()) << "more than a vacant slot a tier";
    return kept;
  }

  size_t layers() const { return shape_.layers; }

 private:
  size_t Below(size_t end) { return random_.NextBits() % end; }

  bool TakeSlots(TieredCache::Lease& lease) {
    if (lease.resident_tier == 0) return true;
    if (cache_->TakeStagingSlot(lease, cache_->ram_tier()) && cache_->TakeStagingSlot(lease, 0)) {
      return true;
    }
    cache_->ReturnStagingSlots(lease);
    return false;
  }

  // An expert's weights are its number.
  void Land(TieredCache::Lease& lease) {
    EXPECT_EQ(cache_->policy().TierOf(lease.number), lease.resident_tier)
        << "a pinned expert moved";
    const bool fails = Below(16) == 0;
    if (lease.resident_tier != 0) {
      const Destination to = cache_->DestinationOf(lease);
      if (!to.host_is_filled) *to.host = static_cast<std::byte>(fails ? 255 : lease.number);
      if (to.device != nullptr) *to.device = fails ? std::byte{255} : *to.host;
    }
    if (fails) return cache_->ReleaseUnfilled(lease);
    EXPECT_EQ(static_cast<size_t>(*cache_->SlotOf(lease, 0).memory.data()), lease.number);
    cache_->Release(lease);
  }

  RandomStream random_;
  RoutedShape shape_;
  SlotSizes sizes_;
  std::deque<MemoryPool> pools_;
  std::unique_ptr<TieredCache> cache_;
};

TEST(CacheProperties, NoUseMixesExpertsUpOrLosesASlotOrPassesTheCap) {
  constexpr size_t kSeeds = 200;
  size_t kept_at_ends = 0;
  for (uint64_t seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCache cache(seed);
    for (size_t step = 0; step < 100 && !HasFailure(); ++step) {
      cache.RunLayer(step % cache.layers());
      cache.CheckAll();
    }
    kept_at_ends += cache.CheckAll();
  }
  EXPECT_GT(kept_at_ends, 3 * kSeeds);
}

}  // namespace
}  // namespace deltafin
