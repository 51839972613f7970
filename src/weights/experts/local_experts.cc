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

bool IsOwn(const ExpertCall& call, size_t number) { return !call.is_own || call.is_own(number); }

}  // namespace

ExpertCounts& ExpertCounts::operator+=(const ExpertCounts& other) {
  for (const auto count :
       {&ExpertCounts::uses, &ExpertCounts::hits, &ExpertCounts::reads, &ExpertCounts::bytes_read,
        &ExpertCounts::guesses, &ExpertCounts::prefetches_used}) {
    this->*count += other.*count;
  }
  return *this;
}

LocalExperts::LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader,
                           const Sizes& sizes)
    : catalog_(catalog),
      backend_(backend),
      loader_(loader),
      cache_(RoutedShapeOf(catalog.config), TiersOf(backend), sizes),
      prefetch_policy_(RoutedShapeOf(catalog.config)) {
  for (size_t tier = 0; tier < TiersOf(backend).size(); ++tier) {
    guess_slots_ = std::min(guess_slots_, sizes.staging_slots[tier] / 2);
  }
}

void LocalExperts::Run(const ExpertCall& call) {
  const ScopedActivity computing(Activity::kExperts);
  // A pass that ended between two layers has left its guesses behind.
  if (call.layer != next_layer_) DropAll();
  next_layer_ = call.layer + 1;
  try {
    RunLayer(call);
  } catch (...) {
    DropAll();
    throw;
  }
  if (next_layer_ == catalog_.config.layers()) DropAll();
}

std::vector<Readiness> LocalExperts::Survey(size_t layer) {
  const size_t first = catalog_.ExpertNumber(layer, 0);
  std::vector<Readiness> readiness(catalog_.config.router.experts, Readiness::kOnDrives);
  for (size_t expert = 0; expert < readiness.size(); ++expert) {
    if (cache_.policy().TierOf(first + expert)) readiness[expert] = Readiness::kInMemory;
  }
  if (layer != next_layer_) return readiness;
  for (const Use& guess : started_guesses_) {
    readiness[guess.lease.number - first] =
        loader_.HasEnded(guess.transfer) ? Readiness::kInMemory : Readiness::kArriving;
  }
  return readiness;
}

void LocalExperts::RunLayer(const ExpertCall& call) {
  Gather(call);
  CollectWrongGuesses();
  StartTransfers();
  Guess(call);
  StartTransfers();
  if (call.make_inputs) call.make_inputs();
  if (call.meanwhile) call.meanwhile();
  while (!waiting_.empty() || !in_flight_.empty() || !ready_.empty()) {
    if (call.cancellation != nullptr) call.cancellation->ThrowIfRequested();
    const uint64_t ended = loader_.ended_count();
    CollectLanded();
    CollectWrongGuesses();
    StartTransfers();
    if (ready_.empty()) {
      std::vector<Loader::Ticket> wanted;
      for (const Use& use : in_flight_) wanted.push_back(use.transfer);
      loader_.WaitUntilMoreEnd(ended, wanted);
      continue;
    }
    RunReady(call);
    StartTransfers();
  }
}

void LocalExperts::DropAll() noexcept {
  Uses all;
  for (Uses* uses :
       {&waiting_, &in_flight_, &ready_, &waiting_guesses_, &started_guesses_, &wrong_guesses_}) {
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

void LocalExperts::Gather(const ExpertCall& call) {
  std::map<size_t, std::vector<uint32_t>> choices_by_expert;
  for (uint32_t choice = 0; choice < call.routes.size(); ++choice) {
    const size_t number = catalog_.ExpertNumber(call.layer, call.routes[choice]);
    if (IsOwn(call, number)) choices_by_expert[number].push_back(choice);
  }
  counts_.uses += choices_by_expert.size();

  // The wrong guesses go first, or the drives would start on them once the right ones are done.
  waiting_guesses_.clear();
  for (auto next = started_guesses_.begin(); next != started_guesses_.end();) {
    const auto guess = next++;
    if (choices_by_expert.contains(guess->lease.number)) continue;
    loader_.Cancel(guess->transfer);
    wrong_guesses_.splice(wrong_guesses_.end(), started_guesses_, guess);
  }
  for (Use& guess : started_guesses_) {
    loader_.Promote(guess.transfer);
    guess.choices = std::move(choices_by_expert.extract(guess.lease.number).mapped());
  }
  counts_.prefetches_used += started_guesses_.size();
  in_flight_.splice(in_flight_.end(), started_guesses_);

  // Fetching and locating can fail, so they come before the hits are pinned.
  if (catalog_.supply) {
    std::vector<size_t> numbers;
    numbers.reserve(choices_by_expert.size());
    for (const auto& [number, choices] : choices_by_expert) numbers.push_back(number);
    OrderMissing(call, std::move(numbers));
  }
  Uses uses;
  for (auto& [number, choices] : choices_by_expert) {
    // One that the cache keeps may have left the drives.
    TieredCache::Lease lease = cache_.Find(number);
    StoredWeights stored =
        lease.home ? catalog_.SketchExpert(number) : catalog_.LocateExpert(number);
    uses.push_back({std::move(lease), std::move(stored), std::move(choices)});
  }
  const size_t layer = call.layer - catalog_.config.dense_layers;
  prefetch_policy_.Learn(layer, call.routes);
  cache_.policy().BeginLayer(layer, call.routes, call.runs, call.is_own);
  while (!uses.empty()) {
    const std::optional<size_t> home = uses.front().lease.home;
    if (home) ++counts_.hits;
    Uses& queue = home == 0 ? ready_ : waiting_;
    queue.splice(queue.end(), uses, uses.begin());
  }
}

void LocalExperts::OrderMissing(const ExpertCall& call, std::vector<size_t> numbers) {
  std::erase_if(numbers, [&](size_t number) { return cache_.policy().TierOf(number).has_value(); });
  const size_t experts = catalog_.config.router.experts;
  const auto worth = [&](size_t number) {
    return heat().Score(number / experts, number % experts);
  };
  catalog_.supply->Provide({call.layer, std::move(numbers), worth, call.cancellation});
}

void LocalExperts::Guess(const ExpertCall& call) {
  const size_t next = call.layer + 1;
  if (!call.guesses || guess_slots_ == 0 || next == catalog_.config.layers()) return;
  const size_t layer = next - catalog_.config.dense_layers;
  if (!prefetch_policy_.ShouldPredict(layer)) return;
  const std::vector<uint32_t> guesses = call.guesses();
  if (guesses.empty()) return;

  const auto needs_no_read = [&](uint32_t expert) {
    const size_t number = catalog_.ExpertNumber(next, expert);
    return !IsOwn(call, number) || cache_.policy().TierOf(number).has_value();
  };
  for (const uint32_t expert : prefetch_policy_.Choose(layer, guesses, needs_no_read)) {
    if (waiting_guesses_.size() == guess_slots_) break;
    const size_t number = catalog_.ExpertNumber(next, expert);
    try {
      waiting_guesses_.push_back(
          {.lease = {number}, .stored = catalog_.LocateExpert(number), .is_guess = true});
    } catch (const Error&) {
      continue;  // If the expert turns out to be needed, the error comes then.
    }
  }
}

void LocalExperts::StartTransfers() {
  while (!waiting_.empty()) {
    if (!TryToStart(waiting_.front())) return;
    in_flight_.splice(in_flight_.end(), waiting_, waiting_.begin());
  }
  while (!waiting_guesses_.empty() &&
         started_guesses_.size() + wrong_guesses_.size() < guess_slots_ &&
         TryToStart(waiting_guesses_.front())) {
    started_guesses_.splice(started_guesses_.end(), waiting_guesses_, waiting_guesses_.begin());
    ++counts_.guesses;
  }
}

bool LocalExperts::TryToStart(Use& use) {
  if (!cache_.TakeStagingSlots(use.lease)) return false;
  use.transfer = loader_.Start(use.stored, cache_.DestinationOf(use.lease),
                               use.is_guess ? io::Urgency::kPrefetch : io::Urgency::kNeeded);
  return true;
}

std::exception_ptr LocalExperts::Await(Use& use) {
  std::exception_ptr error = loader_.Wait(std::exchange(use.transfer, nullptr));
  if (!error && !use.lease.home) {
    ++counts_.reads;
    counts_.bytes_read += use.stored.stored_bytes();
  }
  return error;
}

// Those that landed run before the hits, because they hold the slots that further reads need.
void LocalExperts::CollectLanded() {
  const auto first_hit =
      std::ranges::find_if(ready_, [](const Use& use) { return use.lease.home == 0; });
  for (auto next = in_flight_.begin(); next != in_flight_.end();) {
    const auto use = next++;
    if (!loader_.HasEnded(use->transfer)) continue;
    const std::exception_ptr error = Await(*use);
    if (!error) {
      ready_.splice(first_hit, in_flight_, use);
      continue;
    }
    if (!use->is_guess) std::rethrow_exception(error);
    use->is_guess = false;
    --counts_.prefetches_used;
    cache_.ReturnStagingSlots(use->lease);
    waiting_.splice(waiting_.begin(), in_flight_, use);
  }
}

// One that was read all the same competes for a place like any other.
void LocalExperts::CollectWrongGuesses() {
  for (auto next = wrong_guesses_.begin(); next != wrong_guesses_.end();) {
    const auto guess = next++;
    if (!loader_.HasEnded(guess->transfer)) continue;
    if (Await(*guess)) {
      cache_.ReleaseUnfilled(guess->lease);
    } else {
      cache_.Release(guess->lease);
    }
    wrong_guesses_.erase(guess);
  }
}

void LocalExperts::RunReady(const ExpertCall& call) {
  std::vector<ExpertJob> jobs;
  size_t choices = 0;
  for (Use& use : ready_) {
    if (choices >= kChoicesPerBatch) break;
    const WeightLayout layout = LayoutIn(backend_, backend_.memory(), use.stored.layout);
    const std::byte* memory = cache_.SlotOf(use.lease, 0).memory.data();
    jobs.push_back({ViewIn(layout, 0, memory), ViewIn(layout, 1, memory), ViewIn(layout, 2, memory),
                    use.choices});
    choices += use.choices.size();
  }
  if (call.run_jobs) {
    call.run_jobs(jobs);
  } else {
    backend_.RunExperts(catalog_.config.activation, jobs, catalog_.config.router.top_k, call.inputs,
                        call.outputs);
  }
  const std::shared_ptr<Fence> fence = backend_.InsertFence();
  for (size_t job = 0; job < jobs.size(); ++job) {
    TieredCache::Lease& lease = ready_.front().lease;
    cache_.SlotOf(lease, 0).free_after = fence;
    cache_.Release(lease);
    ready_.pop_front();
  }
}

}  // namespace deltafin
