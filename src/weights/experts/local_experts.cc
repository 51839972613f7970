#include "weights/experts/local_experts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/activity.h"
#include "weights/experts/expert_tiers.h"

namespace deltafin {
namespace {

// Running all that is ready at once would leave the drives with empty queues meanwhile.
size_t ChoicesPerBatch(const Backend& backend) {
  return backend.traits().prefers_large_batches ? 2048 : 512;
}

void MoveFirst(ExpertUses& from, ExpertUses& to) { to.splice(to.end(), from, from.begin()); }

}  // namespace

LocalExperts::LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader,
                           WorkSharing& sharing, const SlotSizes& sizes)
    : catalog_(catalog),
      backend_(backend),
      loader_(loader),
      sharing_(sharing),
      cache_(RoutedShapeOf(catalog.config), backend.tiers(), sizes),
      transfers_(loader, cache_, counts_),
      prefetcher_(catalog, loader, cache_, counts_,
                  std::min(sizes.staging_slots[0], sizes.staging_slots[cache_.ram_tier()]) / 2),
      prefetch_policy_(RoutedShapeOf(catalog.config)),
      bulk_policy_(RoutedShapeOf(catalog.config), backend.traits().prefers_large_batches),
      ram_slot_bytes_(sizes.slot_bytes[cache_.ram_tier()]) {}

size_t LocalExperts::PrefetchBytes(size_t rows) const {
  return bulk_policy_.SlotsFor(rows) * backend_.ram().Footprint(ram_slot_bytes_);
}

void LocalExperts::BeginPass(size_t rows) {
  bulk_policy_.BeginPass(rows);
  if (bulk_policy_.slots() == 0) return;
  const ScopedActivity computing(Activity::kExperts);
  next_layer_ = catalog_.config.dense_layers;
  // Asking for no expert fetches nothing, and keeps the layer's stored ones from eviction.
  if (catalog_.supply) catalog_.supply->Provide({next_layer_});
  QueueBulk();
  StartTransfers();
}

void LocalExperts::Request(const ExpertRequest& request, const IsOwn& is_own) {
  const ScopedActivity computing(Activity::kExperts);
  // A worker is not told when rank 0's pass ends between two layers, which leaves prefetches.
  if (request.layer != next_layer_) Abandon();
  request_ = request;
  next_layer_ = request.layer + 1;
  cache_.set_uses_all_gpus(sharing_.is_shared());
  Gather(is_own);
  if (sharing_.is_shared()) ShareOut();
  prefetcher_.CollectWrong();
  CollectLanded(reading_);
  QueueBulk();
  StartTransfers();
}

bool LocalExperts::WantsPrediction() {
  return prefetcher_.has_own_slots() && next_layer_ < catalog_.config.layers() &&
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
  std::vector<size_t> numbers;
  for (const uint32_t expert : prefetch_policy_.Choose(layer, predicted, needs_no_read)) {
    numbers.push_back(catalog_.ExpertNumber(next_layer_, expert));
  }
  prefetcher_.QueuePredicted(numbers);
  StartTransfers();
}

void LocalExperts::Finish(Rows outputs) {
  const ScopedActivity computing(Activity::kExperts);
  while (const JobsByTier* batch = NextBatch()) Run(*batch, outputs);
}

const JobsByTier* LocalExperts::NextBatch() {
  ReleaseBatch();
  while (!waiting_.empty() || !reading_.empty() || !in_ram_.empty() || !arriving_.empty() ||
         !ready_.empty()) {
    if (request_.cancellation != nullptr) request_.cancellation->ThrowIfRequested();
    const uint64_t ended = loader_.ended_count();
    CollectLanded(reading_);
    CollectLanded(arriving_);
    prefetcher_.CollectWrong();
    StartTransfers();
    if (!ready_.empty()) {
      FillBatch();
      return &batch_;
    }
    AwaitTransfers(ended);
  }
  prefetch_policy_.LearnFromWait(std::exchange(has_waited_, false));
  if (next_layer_ == catalog_.config.layers()) Abandon();
  return nullptr;
}

std::vector<Readiness> LocalExperts::Survey(size_t layer) {
  const size_t first = catalog_.ExpertNumber(layer, 0);
  std::vector<Readiness> readiness(catalog_.config.router.experts, Readiness::kOnDrives);
  for (size_t expert = 0; expert < readiness.size(); ++expert) {
    if (cache_.policy().TierOf(first + expert)) readiness[expert] = Readiness::kInMemory;
  }
  if (layer != next_layer_) return readiness;
  for (const ExpertUse& prefetch : prefetcher_.started()) {
    readiness[prefetch.lease.number - first] =
        loader_.HasEnded(prefetch.transfer) ? Readiness::kInMemory : Readiness::kArriving;
  }
  return readiness;
}

void LocalExperts::Abandon() noexcept {
  batch_size_ = 0;
  ExpertUses all = prefetcher_.TakeAll();
  for (ExpertUses* uses : {&waiting_, &reading_, &in_ram_, &arriving_, &ready_}) {
    all.splice(all.end(), *uses);
  }
  transfers_.Drop(std::move(all));
  cache_.tier(cache_.ram_tier()).ReturnBorrowedSlots();
  bulk_policy_.EndPass();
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
  bulk_policy_.Learn(choices_by_expert.size(), prefetcher_.IsShortOfSlots());

  ExpertUses right =
      prefetcher_.Resolve([&](size_t number) { return choices_by_expert.contains(number); });
  while (!right.empty()) {
    ExpertUse& use = right.front();
    use.choices = std::move(choices_by_expert.extract(use.lease.number).mapped());
    MoveFirst(right, transfers_.IsAssigned(use) ? arriving_ : reading_);
  }

  // Fetching and locating can fail, so they come before the hits are pinned.
  if (catalog_.supply) {
    std::vector<size_t> numbers;
    numbers.reserve(choices_by_expert.size());
    for (const auto& [number, choices] : choices_by_expert) numbers.push_back(number);
    FetchMissing(std::move(numbers));
  }
  ExpertUses uses;
  for (auto& [number, choices] : choices_by_expert) {
    TieredCache::Lease lease = cache_.Find(number);
    StoredWeights stored = cache_.NeedsRead(lease) ? catalog_.LocateExpert(number)
                                                   : StoredWeights{.layout = lease.layout};
    lease.layout = stored.layout;
    uses.push_back({std::move(lease), std::move(stored), std::move(choices)});
  }
  const size_t layer = request_.layer - catalog_.config.dense_layers;
  prefetch_policy_.Learn(layer, request_.routes);
  cache_.policy().BeginLayer(layer, request_.routes, request_.runs, is_own);
  while (!uses.empty()) {
    if (cache_.NeedsRead(uses.front().lease)) {
      MoveFirst(uses, waiting_);
      continue;
    }
    ++counts_.hits;
    MoveFirst(uses, transfers_.IsAssigned(uses.front()) ? ready_ : in_ram_);
  }
}

void LocalExperts::FetchMissing(std::vector<size_t> numbers) {
  std::erase_if(numbers, [&](size_t number) { return !cache_.NeedsRead(cache_.Find(number)); });
  const size_t experts = catalog_.config.router.experts;
  const auto worth = [&](size_t number) {
    return heat().Score(number / experts, number % experts);
  };
  catalog_.supply->Provide({request_.layer, std::move(numbers), worth, request_.cancellation});
}

void LocalExperts::ShareOut() {
  std::vector<ExpertUse*> uses;
  for (ExpertUses* list : {&in_ram_, &reading_, &waiting_}) {
    for (ExpertUse& use : *list) uses.push_back(&use);
  }
  size_t missed_bytes = 0;
  for (const ExpertUse* use : uses)
    missed_bytes += use->lease.resident_tier ? 0 : use->stored.stored_bytes();
  sharing_.NoteMisses(missed_bytes);
  ChooseExpertTiers(uses, cache_, sharing_);
  const auto move_assigned = [&](ExpertUses& from, ExpertUses& to) {
    for (auto next = from.begin(); next != from.end();) {
      const auto use = next++;
      if (transfers_.IsAssigned(*use)) to.splice(to.end(), from, use);
    }
  };
  move_assigned(in_ram_, ready_);
  move_assigned(reading_, arriving_);
}

void LocalExperts::QueueBulk() {
  if (bulk_policy_.slots() == 0 || next_layer_ == catalog_.config.layers()) return;
  const size_t first = catalog_.ExpertNumber(next_layer_, 0);
  std::vector<size_t> numbers;
  for (size_t number = first; number < first + catalog_.config.router.experts; ++number) {
    if (!cache_.policy().TierOf(number)) numbers.push_back(number);
  }
  const size_t layer = next_layer_ - catalog_.config.dense_layers;
  std::ranges::sort(numbers, {}, [&](size_t number) {
    return std::pair(-heat().Score(layer, number - first), number);
  });
  prefetcher_.QueueBulk(numbers, bulk_policy_.slots());
}

void LocalExperts::StartTransfers() {
  while (!in_ram_.empty() && transfers_.TryToAssign(in_ram_.front())) {
    transfers_.Start(in_ram_.front(), io::Urgency::kNeeded);
    MoveFirst(in_ram_, arriving_);
  }
  // A read must not take the slot of an expert that will be in RAM before it.
  while (in_ram_.empty() && !reading_.empty() && transfers_.TryToAssign(reading_.front())) {
    transfers_.AddUpload(reading_.front());
    MoveFirst(reading_, arriving_);
  }
  const auto are_all_assigned = [&] { return reading_.empty() && in_ram_.empty(); };
  while (!waiting_.empty()) {
    ExpertUse& use = waiting_.front();
    if (!cache_.TakeStagingSlot(use.lease, cache_.ram_tier())) return;
    if (are_all_assigned()) transfers_.TryToAssign(use);
    transfers_.Start(use, io::Urgency::kNeeded);
    MoveFirst(waiting_, transfers_.IsAssigned(use) ? arriving_ : reading_);
  }
  // In a shared pass, the next router decides where a prefetched expert will run.
  prefetcher_.Start(are_all_assigned() && !sharing_.is_shared());
}

// Experts that have landed go before the hits, because they hold the slots that further reads need.
void LocalExperts::CollectLanded(ExpertUses& in_flight) {
  const auto first_hit = std::ranges::find_if(
      ready_, [](const ExpertUse& use) { return use.lease.resident_tier == use.tier; });
  const auto first_hit_in_ram =
      std::ranges::find_if(in_ram_, [](const ExpertUse& use) { return !use.lease.is_read; });
  for (auto next = in_flight.begin(); next != in_flight.end();) {
    const auto use = next++;
    if (!loader_.HasEnded(use->transfer)) continue;
    const bool was_prefetch = std::exchange(use->is_prefetch, false);
    if (const std::exception_ptr error = transfers_.Await(*use)) {
      if (!was_prefetch) std::rethrow_exception(error);
      --counts_.prefetches_used;
      cache_.ReturnStagingSlots(use->lease);
      waiting_.splice(waiting_.begin(), in_flight, use);
    } else if (transfers_.IsAssigned(*use)) {
      ready_.splice(first_hit, in_flight, use);
    } else {
      in_ram_.splice(first_hit_in_ram, in_flight, use);
    }
  }
}

void LocalExperts::AwaitTransfers(uint64_t ended_count) {
  // The timeline charges the wait to the experts that are nearest to running.
  std::vector<Loader::Ticket> wanted;
  for (const ExpertUse& use : arriving_.empty() ? reading_ : arriving_)
    wanted.push_back(use.transfer);
  backend_.Submit();
  has_waited_ = true;
  loader_.WaitUntilMoreEnd(ended_count, wanted);
}

void LocalExperts::FillBatch() {
  for (std::vector<ExpertJob>& jobs : batch_) jobs.clear();
  size_t choices = 0;
  for (ExpertUse& use : ready_) {
    if (choices >= ChoicesPerBatch(backend_)) break;
    const MemoryPool& pool = backend_.ProcessorOf(use.tier)->pool();
    const WeightLayout layout = LayoutIn(backend_, pool, use.stored.layout);
    const std::byte* slot = cache_.SlotOf(use.lease, use.tier).memory.data();
    batch_[use.tier].emplace_back(JobIn(layout, slot, &pool)).choices = use.choices;
    choices += use.choices.size();
    ++batch_size_;
  }
}

// A partner's operations have finished by now, so only tier 0 needs a fence.
void LocalExperts::ReleaseBatch() {
  if (batch_size_ == 0) return;
  const std::shared_ptr<Fence> fence = backend_.Submit();
  for (; batch_size_ > 0; --batch_size_) {
    ExpertUse& use = ready_.front();
    if (use.tier == 0) cache_.SlotOf(use.lease, 0).free_after = fence;
    cache_.Release(use.lease);
    ready_.pop_front();
  }
  StartTransfers();
}

}  // namespace deltafin
