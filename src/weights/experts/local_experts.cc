#include "weights/experts/local_experts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/activity.h"
#include "base/error.h"

namespace deltafin {
namespace {

// Running all that is ready at once would leave the drives with empty queues meanwhile.
constexpr size_t kChoicesPerBatch = 512;

}  // namespace

ExpertCounts& ExpertCounts::operator+=(const ExpertCounts& other) {
  for (const auto count :
       {&ExpertCounts::uses, &ExpertCounts::hits, &ExpertCounts::reads, &ExpertCounts::bytes_read,
        &ExpertCounts::prefetches, &ExpertCounts::prefetches_used}) {
    this->*count += other.*count;
  }
  return *this;
}

LocalExperts::LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader,
                           const Sizes& sizes)
    : catalog_(catalog),
      backend_(backend),
      loader_(loader),
      cache_(RoutedShapeOf(catalog.config), backend.tiers(), sizes),
      prefetch_policy_(RoutedShapeOf(catalog.config)) {
  for (size_t tier = 0; tier < backend.tiers().size(); ++tier) {
    prefetch_slots_ = std::min(prefetch_slots_, sizes.staging_slots[tier] / 2);
  }
}

void LocalExperts::Request(const ExpertRequest& request, const IsOwn& is_own) {
  const ScopedActivity computing(Activity::kExperts);
  // A worker is not told when rank 0's pass ends between two layers, which leaves prefetches.
  if (request.layer != next_layer_) Abandon();
  request_ = request;
  next_layer_ = request.layer + 1;
  Gather(is_own);
  CollectWrongPrefetches();
  StartTransfers();
}

bool LocalExperts::WantsPrediction() {
  return prefetch_slots_ > 0 && next_layer_ < catalog_.config.layers() &&
         prefetch_policy_.ShouldPredict(next_layer_ - catalog_.config.dense_layers);
}

void LocalExperts::Prefetch(std::span<const uint32_t> predicted, const IsOwn& is_own) {
  if (predicted.empty()) return;
  const ScopedActivity computing(Activity::kExperts);
  const auto needs_no_read = [&](uint32_t expert) {
    const size_t number = catalog_.ExpertNumber(next_layer_, expert);
    return (is_own && !is_own(number)) || cache_.policy().TierOf(number).has_value();
  };
  const size_t layer = next_layer_ - catalog_.config.dense_layers;
  for (const uint32_t expert : prefetch_policy_.Choose(layer, predicted, needs_no_read)) {
    if (waiting_prefetches_.size() == prefetch_slots_) break;
    const size_t number = catalog_.ExpertNumber(next_layer_, expert);
    try {
      waiting_prefetches_.push_back(
          {.lease = {number}, .stored = catalog_.LocateExpert(number), .is_prefetch = true});
    } catch (const Error&) {
      continue;  // If the expert turns out to be needed, the error comes then.
    }
  }
  StartTransfers();
}

void LocalExperts::Finish(Rows outputs) {
  const ScopedActivity computing(Activity::kExperts);
  for (auto jobs = NextBatch(); !jobs.empty(); jobs = NextBatch()) {
    backend_.RunExperts(catalog_.config.activation, jobs, catalog_.config.router.top_k, inputs_,
                        outputs);
  }
}

std::span<const ExpertJob> LocalExperts::NextBatch() {
  ReleaseBatch();
  while (!waiting_.empty() || !in_flight_.empty() || !ready_.empty()) {
    if (request_.cancellation != nullptr) request_.cancellation->ThrowIfRequested();
    const uint64_t ended = loader_.ended_count();
    CollectLanded();
    CollectWrongPrefetches();
    StartTransfers();
    if (!ready_.empty()) {
      FillBatch();
      return batch_;
    }
    std::vector<Loader::Ticket> wanted;
    for (const Use& use : in_flight_) wanted.push_back(use.transfer);
    backend_.Submit();
    loader_.WaitUntilMoreEnd(ended, wanted);
  }
  if (next_layer_ == catalog_.config.layers()) Abandon();
  return {};
}

std::vector<Readiness> LocalExperts::Survey(size_t layer) {
  const size_t first = catalog_.ExpertNumber(layer, 0);
  std::vector<Readiness> readiness(catalog_.config.router.experts, Readiness::kOnDrives);
  for (size_t expert = 0; expert < readiness.size(); ++expert) {
    if (cache_.policy().TierOf(first + expert)) readiness[expert] = Readiness::kInMemory;
  }
  if (layer != next_layer_) return readiness;
  for (const Use& prefetch : started_prefetches_) {
    readiness[prefetch.lease.number - first] =
        loader_.HasEnded(prefetch.transfer) ? Readiness::kInMemory : Readiness::kArriving;
  }
  return readiness;
}

void LocalExperts::Abandon() noexcept {
  batch_.clear();
  Uses all;
  for (Uses* uses : {&waiting_, &in_flight_, &ready_, &waiting_prefetches_, &started_prefetches_,
                     &wrong_prefetches_}) {
    all.splice(all.end(), *uses);
  }
  for (const Use& use : all) {
    if (use.transfer) loader_.Cancel(use.transfer);
  }
  for (Use& use : all) {
    if (use.transfer) Await(use);
    cache_.ReleaseUnfilled(use.lease);
  }
  prefetch_policy_.Forget();
  if (catalog_.supply) catalog_.supply->Release();
}

void LocalExperts::Gather(const IsOwn& is_own) {
  std::map<size_t, std::vector<uint32_t>> choices_by_expert;
  for (uint32_t choice = 0; choice < request_.routes.size(); ++choice) {
    const size_t number = catalog_.ExpertNumber(request_.layer, request_.routes[choice]);
    if (!is_own || is_own(number)) choices_by_expert[number].push_back(choice);
  }
  counts_.uses += choices_by_expert.size();

  // Wrong prefetches are cancelled first, or the drives would start on them once the right ones are
  // done.
  waiting_prefetches_.clear();
  for (auto next = started_prefetches_.begin(); next != started_prefetches_.end();) {
    const auto prefetch = next++;
    if (choices_by_expert.contains(prefetch->lease.number)) continue;
    loader_.Cancel(prefetch->transfer);
    wrong_prefetches_.splice(wrong_prefetches_.end(), started_prefetches_, prefetch);
  }
  for (Use& prefetch : started_prefetches_) {
    loader_.Promote(prefetch.transfer);
    prefetch.choices = std::move(choices_by_expert.extract(prefetch.lease.number).mapped());
  }
  counts_.prefetches_used += started_prefetches_.size();
  in_flight_.splice(in_flight_.end(), started_prefetches_);

  // Fetching and locating can fail, so they come before the hits are pinned.
  if (catalog_.supply) {
    std::vector<size_t> numbers;
    numbers.reserve(choices_by_expert.size());
    for (const auto& [number, choices] : choices_by_expert) numbers.push_back(number);
    FetchMissing(std::move(numbers));
  }
  Uses uses;
  for (auto& [number, choices] : choices_by_expert) {
    // A cached expert may have left the drives.
    TieredCache::Lease lease = cache_.Find(number);
    StoredWeights stored = lease.resident_tier ? catalog_.LocateOrEstimateExpert(number)
                                               : catalog_.LocateExpert(number);
    uses.push_back({std::move(lease), std::move(stored), std::move(choices)});
  }
  const size_t layer = request_.layer - catalog_.config.dense_layers;
  prefetch_policy_.Learn(layer, request_.routes);
  cache_.policy().BeginLayer(layer, request_.routes, request_.runs, is_own);
  while (!uses.empty()) {
    const std::optional<size_t> resident_tier = uses.front().lease.resident_tier;
    if (resident_tier) ++counts_.hits;
    Uses& queue = resident_tier == 0 ? ready_ : waiting_;
    queue.splice(queue.end(), uses, uses.begin());
  }
}

void LocalExperts::FetchMissing(std::vector<size_t> numbers) {
  std::erase_if(numbers, [&](size_t number) { return cache_.policy().TierOf(number).has_value(); });
  const size_t experts = catalog_.config.router.experts;
  const auto worth = [&](size_t number) {
    return heat().Score(number / experts, number % experts);
  };
  catalog_.supply->Provide({request_.layer, std::move(numbers), worth, request_.cancellation});
}

void LocalExperts::StartTransfers() {
  while (!waiting_.empty()) {
    if (!TryToStart(waiting_.front())) return;
    in_flight_.splice(in_flight_.end(), waiting_, waiting_.begin());
  }
  while (!waiting_prefetches_.empty() &&
         started_prefetches_.size() + wrong_prefetches_.size() < prefetch_slots_ &&
         TryToStart(waiting_prefetches_.front())) {
    started_prefetches_.splice(started_prefetches_.end(), waiting_prefetches_,
                               waiting_prefetches_.begin());
    ++counts_.prefetches;
  }
}

bool LocalExperts::TryToStart(Use& use) {
  if (!cache_.TakeStagingSlots(use.lease)) return false;
  use.transfer = loader_.Start(use.stored, cache_.DestinationOf(use.lease),
                               use.is_prefetch ? io::Urgency::kPrefetch : io::Urgency::kNeeded);
  return true;
}

std::exception_ptr LocalExperts::Await(Use& use) {
  std::exception_ptr error = loader_.Wait(std::exchange(use.transfer, nullptr));
  if (!error && !use.lease.resident_tier) {
    ++counts_.reads;
    counts_.bytes_read += use.stored.stored_bytes();
  }
  return error;
}

// Experts that have landed run before the hits, because they hold the slots that further reads
// need.
void LocalExperts::CollectLanded() {
  const auto first_hit =
      std::ranges::find_if(ready_, [](const Use& use) { return use.lease.resident_tier == 0; });
  for (auto next = in_flight_.begin(); next != in_flight_.end();) {
    const auto use = next++;
    if (!loader_.HasEnded(use->transfer)) continue;
    const std::exception_ptr error = Await(*use);
    if (!error) {
      ready_.splice(first_hit, in_flight_, use);
      continue;
    }
    if (!use->is_prefetch) std::rethrow_exception(error);
    use->is_prefetch = false;
    --counts_.prefetches_used;
    cache_.ReturnStagingSlots(use->lease);
    waiting_.splice(waiting_.begin(), in_flight_, use);
  }
}

// A wrong prefetch that was read in full competes for a place in the cache like any other expert.
void LocalExperts::CollectWrongPrefetches() {
  for (auto next = wrong_prefetches_.begin(); next != wrong_prefetches_.end();) {
    const auto prefetch = next++;
    if (!loader_.HasEnded(prefetch->transfer)) continue;
    if (Await(*prefetch)) {
      cache_.ReleaseUnfilled(prefetch->lease);
    } else {
      cache_.Release(prefetch->lease);
    }
    wrong_prefetches_.erase(prefetch);
  }
}

void LocalExperts::FillBatch() {
  const MemoryPool& pool = backend_.pool();
  size_t choices = 0;
  for (Use& use : ready_) {
    if (choices >= kChoicesPerBatch) break;
    const WeightLayout layout = LayoutIn(backend_, pool, use.stored.layout);
    const std::byte* slot = cache_.SlotOf(use.lease, 0).memory.data();
    batch_.push_back({ViewIn(layout, 0, slot, &pool), ViewIn(layout, 1, slot, &pool),
                      ViewIn(layout, 2, slot, &pool), use.choices});
    choices += use.choices.size();
  }
}

void LocalExperts::ReleaseBatch() {
  if (batch_.empty()) return;
  const std::shared_ptr<Fence> fence = backend_.Submit();
  for (; !batch_.empty(); batch_.pop_back()) {
    TieredCache::Lease& lease = ready_.front().lease;
    cache_.SlotOf(lease, 0).free_after = fence;
    cache_.Release(lease);
    ready_.pop_front();
  }
  StartTransfers();
}

}  // namespace deltafin
