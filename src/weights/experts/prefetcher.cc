#include "weights/experts/prefetcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace deltafin {

Prefetcher::Prefetcher(const Catalog& catalog, Loader& loader, TieredCache& cache,
                       ExpertCounts& counts, size_t own_slots)
    : catalog_(catalog),
      loader_(loader),
      cache_(cache),
      counts_(counts),
      transfers_(loader, cache, counts),
      own_slots_(own_slots) {}

void Prefetcher::QueuePredicted(std::span<const size_t> numbers) {
  waiting_.assign(numbers.begin(), numbers.end());
  urgency_ = io::Urgency::kPrefetch;
  most_borrowed_slots_ = 0;
}

void Prefetcher::QueueBulk(std::span<const size_t> numbers, size_t borrowed_slots) {
  waiting_.assign(numbers.begin(), numbers.end());
  urgency_ = io::Urgency::kBulk;
  most_borrowed_slots_ = borrowed_slots;
}

void Prefetcher::Start(bool may_upload) {
  for (; !waiting_.empty() && MakeRoom(); waiting_.pop_front()) {
    StoredWeights stored;
    try {
      stored = catalog_.LocateExpert(waiting_.front());
    } catch (const Error&) {
      continue;  // If the expert turns out to be needed, it is fetched then, or the error comes.
    }
    TieredCache::Lease lease = {.number = waiting_.front(), .layout = stored.layout};
    if (cache_.IsOutsize(lease)) continue;  // Its few slots are left to the needed experts.
    ExpertUse& use = started_.emplace_back(
        ExpertUse{.lease = std::move(lease), .stored = std::move(stored), .is_prefetch = true});
    cache_.TakeStagingSlot(use.lease, cache_.ram_tier());
    if (may_upload && urgency_ == io::Urgency::kPrefetch) transfers_.TryToAssign(use);
    transfers_.Start(use, urgency_);
    ++counts_.prefetches;
  }
}

bool Prefetcher::IsShortOfSlots() const {
  return !waiting_.empty() && std::ranges::all_of(started_, [&](const ExpertUse& use) {
    return loader_.HasEnded(use.transfer);
  });
}

ExpertUses Prefetcher::Resolve(const std::function<bool(size_t)>& is_needed) {
  // Wrong prefetches are cancelled first, or the drives would start on them once the right ones are
  // done.
  waiting_.clear();
  for (auto next = started_.begin(); next != started_.end();) {
    const auto use = next++;
    if (is_needed(use->lease.number)) continue;
    loader_.Cancel(use->transfer);
    wrong_.splice(wrong_.end(), started_, use);
  }
  // Bulk reads run the drives at their full rate as they are, and the next layer's queue behind
  // them. Promoting each would search the reader's queues, under its lock, hundreds of times.
  if (urgency_ == io::Urgency::kPrefetch) {
    for (const ExpertUse& use : started_) loader_.Promote(use.transfer);
  }
  counts_.prefetches_used += started_.size();
  return std::exchange(started_, {});
}

void Prefetcher::CollectWrong() {
  for (auto next = wrong_.begin(); next != wrong_.end();) {
    const auto use = next++;
    if (!loader_.HasEnded(use->transfer)) continue;
    if (transfers_.Await(*use)) {
      cache_.ReleaseUnfilled(use->lease);
    } else {
      cache_.Release(use->lease);
    }
    wrong_.erase(use);
  }
}

ExpertUses Prefetcher::TakeAll() noexcept {
  waiting_.clear();
  started_.splice(started_.end(), wrong_);
  return std::exchange(started_, {});
}

// Some slots are always left to the needed experts, even if every prefetch is wrong and hangs.
bool Prefetcher::MakeRoom() {
  ExpertCache& ram = cache_.tier(cache_.ram_tier());
  if (ram.HasStagingSlot() && started_.size() + wrong_.size() < own_slots_ + ram.borrowed_slots()) {
    return true;
  }
  return ram.borrowed_slots() < most_borrowed_slots_ && ram.BorrowStagingSlot();
}

}  // namespace deltafin
