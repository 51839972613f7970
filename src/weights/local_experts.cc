#include "weights/local_experts.h"

#include <algorithm>
#include <map>

namespace deltafin {
namespace {

// Running all that is ready at once would leave the drives with empty queues meanwhile.
constexpr size_t kChoicesPerBatch = 512;

}  // namespace

LocalExperts::LocalExperts(const Catalog& catalog, Backend& backend, Loader& loader,
                           const Sizes& sizes)
    : catalog_(catalog),
      backend_(backend),
      loader_(loader),
      allowance_bytes_(sizes.cache_limit_bytes),
      heat_(catalog.expert_count()),
      tokens_seen_(catalog.config.layers()) {
  for (MemoryPool* pool : TiersOf(backend)) {
    const size_t tier = caches_.size();
    caches_.emplace_back(*pool, sizes.slot_bytes[tier], sizes.transit_slots[tier],
                         allowance_bytes_);
  }
}

void LocalExperts::Run(const ExpertCall& call) {
  try {
    Gather(call);
    StartTransfers();
    if (call.meanwhile) call.meanwhile();
    while (!ready_.empty() || !in_flight_.empty()) {
      if (call.cancellation != nullptr) call.cancellation->ThrowIfRequested();
      const uint64_t ended = loader_.ended_count();
      CollectLanded();
      if (ready_.empty()) {
        loader_.WaitUntilMoreEnd(ended);
        continue;
      }
      RunReady(call);
      StartTransfers();
    }
  } catch (...) {
    Abandon();
    throw;
  }
}

// Pins every hit first, so that no miss evicts an expert that this call still needs.
void LocalExperts::Gather(const ExpertCall& call) {
  const size_t top_k = catalog_.config.router.top_k;
  size_t& time = tokens_seen_[call.layer];
  std::map<size_t, std::vector<uint32_t>> choices_by_expert;
  for (uint32_t choice = 0; choice < call.routes.size(); ++choice) {
    const size_t number = catalog_.ExpertNumber(call.layer, call.routes[choice]);
    choices_by_expert[number].push_back(choice);
    heat_.RecordUse(number, time + choice / top_k);
  }
  time += call.routes.size() / top_k;

  for (auto& [number, choices] : choices_by_expert) {
    Use use = {number, std::move(choices), catalog_.LocateExpert(number)};
    for (size_t tier = 0; tier < caches_.size(); ++tier) {
      use.places[tier].kept = caches_[tier].Pin(number);
    }
    (use.places[0].kept != nullptr ? ready_ : waiting_).push_back(std::move(use));
  }
  counts_.uses += choices_by_expert.size();
}

void LocalExperts::StartTransfers() {
  while (!waiting_.empty() && TryToStart(waiting_.front())) {
    in_flight_.splice(in_flight_.end(), waiting_, waiting_.begin());
  }
}

bool LocalExperts::TryToStart(Use& use) {
  for (size_t tier = 0; tier < caches_.size(); ++tier) {
    if (use.places[tier].kept == nullptr && !caches_[tier].HasTransitSlot()) return false;
  }
  for (size_t tier = 0; tier < caches_.size(); ++tier) {
    if (use.places[tier].kept == nullptr)
      use.places[tier].transit = caches_[tier].TakeTransitSlot();
  }
  Place& host = use.places[caches_.size() - 1];
  const ExpertSlot& nearest = use.places[0].transit;
  const Destination to = {.host = host.slot().memory.data(),
                          .host_is_filled = host.kept != nullptr,
                          .device = caches_.size() > 1 ? nearest.memory.data() : nullptr,
                          .free_after = nearest.free_after};
  use.transfer = loader_.Start(use.stored, to, Urgency::kNeeded);
  if (to.host_is_filled) return true;
  ++counts_.reads;
  for (const Image::Matrix& matrix : use.stored.image.matrices) {
    counts_.bytes_read += matrix.shape.value_bytes() + matrix.shape.scale_bytes();
  }
  return true;
}

// Those that landed run before the hits, because they hold the slots that further reads need.
void LocalExperts::CollectLanded() {
  const auto first_hit =
      std::ranges::find_if(ready_, [](const Use& use) { return use.places[0].kept != nullptr; });
  for (auto next = in_flight_.begin(); next != in_flight_.end();) {
    const auto use = next++;
    if (!loader_.HasEnded(use->transfer)) continue;
    if (const std::exception_ptr error = loader_.Wait(use->transfer)) std::rethrow_exception(error);
    ready_.splice(first_hit, in_flight_, use);
  }
}

void LocalExperts::RunReady(const ExpertCall& call) {
  std::vector<ExpertJob> jobs;
  size_t choices = 0;
  for (Use& use : ready_) {
    if (choices >= kChoicesPerBatch) break;
    const Image image = ImageIn(backend_, backend_.memory(), use.stored.image);
    const std::byte* memory = use.places[0].slot().memory.data();
    jobs.push_back({ViewIn(image, 0, memory), ViewIn(image, 1, memory), ViewIn(image, 2, memory),
                    use.choices});
    choices += use.choices.size();
  }
  backend_.RunExperts(catalog_.config.activation, jobs, catalog_.config.router.top_k, call.inputs,
                      call.outputs);
  const std::shared_ptr<Fence> fence = backend_.InsertFence();
  for (size_t job = 0; job < jobs.size(); ++job) {
    ready_.front().places[0].slot().free_after = fence;
    Release(ready_.front(), true);
    ready_.pop_front();
  }
}

// An expert stays in the nearest tier that will have it, and in no other.
void LocalExperts::Release(Use& use, bool is_filled) {
  const double heat = heat_.Score(use.number);
  bool kept_nearer = false;
  for (size_t tier = 0; tier < caches_.size(); ++tier) {
    ExpertCache& cache = caches_[tier];
    Place& place = use.places[tier];
    if (place.kept != nullptr && kept_nearer) {
      cache.Drop(use.number);
    } else if (place.kept != nullptr) {
      cache.Unpin(use.number, heat);
      kept_nearer = true;
    } else if (place.transit.memory && is_filled && !kept_nearer) {
      kept_nearer = cache.Offer(use.number, heat, std::move(place.transit));
    } else if (place.transit.memory) {
      cache.ReturnTransitSlot(std::move(place.transit));
    }
  }
}

void LocalExperts::Abandon() noexcept {
  for (const Use& use : in_flight_) loader_.Cancel(use.transfer);
  for (const Use& use : in_flight_) loader_.Wait(use.transfer);
  for (Uses* uses : {&waiting_, &in_flight_, &ready_}) {
    for (Use& use : *uses) Release(use, false);
    uses->clear();
  }
}

}  // namespace deltafin
