#include "hub/expert_stream.h"

#include <algorithm>
#include <utility>

#include "base/activity.h"
#include "base/console.h"
#include "base/fail.h"
#include "base/threads/worker_pool.h"
#include "hub/evictor.h"
#include "hub/item_fetcher.h"
#include "open/open_model.h"

namespace deltafin::hub {
namespace {

// One connection for each expert that a token uses in a layer.
constexpr size_t kConnections = 16;
// An expert is packed in place, unless that makes it longer.
constexpr size_t kCopiesPerConnection = 2;
// TLS and its certificates, buffers, and a stack.
constexpr size_t kBytesPerConnection = 3 * kMiB;
// An expert's records, in an index that is about to be compacted and in its replacement.
constexpr size_t kIndexBytesPerExpert = 1536;
// A pass may be hours old when the network drops. One that has not worked yet is not waited for.
constexpr double kMaxOutageS = 600;

class ExpertStream final : public ExpertSupply {
 public:
  explicit ExpertStream(store::Store store)
      : fetching_(store::LockToFetch(store.folder)),
        remote_(std::make_shared<HubClient>(), store.manifest.models[store.main_model()]),
        store_(std::move(store)),
        evictor_(store_) {
    remote_.copies().HashBeforeUse();
  }

  // Finds each expert's item. Call it once, before any other method.
  void Survey(const ModelConfig& config) {
    config_ = config;
    addresses_.resize(config.expert_count());
    for (size_t group = 0; group < opened().groups.size(); ++group) {
      if (opened().groups[group].model != opened().main_model()) continue;
      const std::shared_ptr<const store::GroupIndex> index = store_.Refresh(group);
      for (size_t number = 0; number < index->size(); ++number) {
        const store::Item item = index->At(number);
        if (item.kind != store::Item::Kind::kExpert) continue;
        addresses_.at(item.first) = {group, number};
        expert_bytes_ = item.original_bytes();
      }
    }
  }

  store::Item At(store::ItemAddress address) const { return store_.At(address); }

  void Provide(const Request& request) override {
    PinFrom(request.layer);
    std::vector<size_t> missing = request.expert_numbers;
    std::erase_if(missing, [&](size_t number) { return At(addresses_[number]).is_present(); });
    if (missing.empty()) return;
    const ScopedActivity waiting(Activity::kAwaitingDrives);
    try {
      Fetch(missing, request);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled) throw;
      Fail(error.kind(), "the store lacks {} of the experts that layer {} needs, and {}\n{}",
           missing.size(), request.layer, error.what(), Advise(error));
    }
  }

  void Release() noexcept override { pins_.clear(); }

  size_t working_bytes() const override {
    return kConnections * (kCopiesPerConnection * expert_bytes_ + kBytesPerConnection) +
           addresses_.size() * kIndexBytesPerExpert;
  }

  Counts counts() const override { return {fetched_, fetched_ * expert_bytes_}; }

 private:
  const store::Store& opened() const { return store_.opened(); }

  // Pins the layer, and the next one too, because some of its experts are prefetched.
  void PinFrom(size_t layer) {
    std::vector<io::File> pins;
    for (size_t next = layer; next < std::min(layer + 2, config_.layers()); ++next) {
      const size_t group = addresses_[config_.ExpertNumber(next, 0)].group;
      pins.push_back(store_.Pin(group));
      store_.Refresh(group);
    }
    pins_.swap(pins);
  }

  void Fetch(const std::vector<size_t>& numbers, const Request& request) {
    if (!has_announced_ && remote_.IsWithinReach(At(addresses_[numbers[0]]).source[0].file)) {
      Notice("fetching experts that the store lacks, which makes this run slower than the next");
      has_announced_ = true;
    }
    const auto make_room = [&](uint64_t bytes, const store::IndexLock& lock) {
      evictor_.MakeRoom(bytes, request.priority, lock);
    };
    const double max_outage_s = std::exchange(was_connected_, false) ? kMaxOutageS : 0;
    // The memory plan has left room for all of them.
    WorkerPool workers({std::min(numbers.size(), kConnections), request.cancellation, 1});
    workers.ForEach(numbers.size(), [&](size_t index) {
      const store::ItemAddress address = addresses_[numbers[index]];
      const store::NumberedItem wanted = {address.item, At(address)};
      FetchItems(remote_, store_, address.group, {&wanted, 1}, {&workers.stop(), max_outage_s},
                 make_room);
      ++fetched_;
    });
    was_connected_ = true;
  }

  std::string Advise(const Error& error) const {
    if (error.kind() == ErrorKind::kIo) {
      return fmt::format("If the drive is full, free some space, or {} to keep fewer experts.",
                         SuggestCommand("setup --cap SIZE", opened().folder));
    }
    return fmt::format("To do without the network, {} while you have it.",
                       SuggestCommand("setup --full", opened().folder));
  }

  io::File fetching_;
  RemoteModel remote_;
  store::LiveStore store_;
  Evictor evictor_;
  ModelConfig config_;
  std::vector<store::ItemAddress> addresses_;  // Indexed by expert number.
  size_t expert_bytes_ = 0;
  std::vector<io::File> pins_;
  bool has_announced_ = false;
  bool was_connected_ = false;  // The last fetch worked.
  std::atomic<uint64_t> fetched_ = 0;
};

bool LacksExperts(const store::Store& store) {
  for (const store::Group& group : store.groups) {
    for (size_t number = 0; number < group.index.size(); ++number) {
      const store::Item item = group.index.At(number);
      if (item.kind == store::Item::Kind::kExpert && !item.is_present() &&
          store.IsInShare(group, item))
        return true;
    }
  }
  return false;
}

}  // namespace

Catalog OpenModelToRun(const std::filesystem::path& model) {
  if (!IsStore(model)) return OpenModel(model);
  store::Store store = store::Store::Open(model);
  const size_t main_model = store.main_model();
  if (!store.manifest.models[main_model].hub || !LacksExperts(store)) {
    return store::MakeCatalog(std::move(store), main_model);
  }
  const auto stream = std::make_shared<ExpertStream>(store);
  Catalog catalog =
      store::MakeCatalog(std::move(store), main_model,
                         [stream](store::ItemAddress address) { return stream->At(address); });
  stream->Survey(catalog.config);
  catalog.supply = stream;
  return catalog;
}

}  // namespace deltafin::hub
