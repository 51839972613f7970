#include "install/import/importer.h"

#include <algorithm>

#include "base/fail.h"
#include "hub/item_fetcher.h"
#include "install/import/import_inventory.h"
#include "install/records.h"
#include "install/setup/download.h"
#include "install/setup/space_plan.h"
#include "install/store_contents.h"
#include "store/store_provenance.h"

namespace deltafin::install {
namespace {

constexpr size_t kImportBatchBytes = 128 * kMiB;
constexpr size_t kMostUnfitFilesNamed = 4;

// The checksums go too, or the run that fetches the right bytes would stop for another correction.
void DropWrong(store::LiveStore& live, size_t group, std::span<const size_t> numbers) {
  const store::IndexLock lock(live.opened().folder);
  live.Drop(group, numbers, lock);
  std::vector<store::NumberedItem> forgotten;
  for (const size_t number : numbers) {
    forgotten.push_back({number, live.At({group, number})});
    forgotten.back().item.checksum = 0;
  }
  live.Replace(group, forgotten, lock);
}

}  // namespace

Importer::Importer(store::Store& store, const ModelConfig& config, std::vector<std::string> headers,
                   std::shared_ptr<hub::HubClient> client, const ImportOptions& options)
    : store_(store),
      client_(std::move(client)),
      options_(options),
      files_(model(), config),
      check_(store_, files_, offered_, client_, options.replacing) {
  for (size_t file = 0; file < headers.size(); ++file)
    files_.SupplyStart(file, std::move(headers[file]));
  if (!options.only_checks) {
    RequireFitFiles();
    ChooseItems();
  }
  // Both come before the store records the folders.
  if (!model().hub && !offered_.empty()) check_.RequireSameInstall(options.workers);
  if (options.names_folders && offered_.empty()) check_.RequireSameAsStored(options.workers);
  if (!options.move) return;
  // After a failure of the network, the check that makes deleting safe may be minutes away.
  if (model().is_unchecked() && !model().hub && !client_->settings().is_offline) {
    Notice(
        "--move deletes nothing while the import is unchecked; run the same command when the hub "
        "answers, or set HF_HUB_OFFLINE=1 to delete without the check");
    return;
  }
  mover_.emplace(store_, files_, [&](store::ItemAddress address) {
    return Offers(address) || store_.groups[address.group].index.At(address.item).is_present();
  });
}

std::span<const ShardRelease> Importer::releases() const {
  return mover_ ? std::span(mover_->releases()) : std::span<const ShardRelease>();
}

// A move leaves the unfit files alone, so only a new import goes by their number.
void Importer::RequireFitFiles() const {
  if (options_.is_new && files_.npz()) FailOnNpz(*files_.npz());
  const std::vector<std::string>& unfit = files_.unfit();
  if (options_.is_new && unfit.size() > std::max(files_.expert_files(), kMostUnfitFilesNamed)) {
    Fail(ErrorKind::kCorrupt,
         "the files to import are of another model than the config of {} describes: {} do not fit "
         "it, and for one, {}; name their repository, or give --from other folders",
         model().hub ? model().hub->repository : "the install", unfit.size(), unfit[0]);
  }
  for (size_t number = 0; number < std::min(unfit.size(), kMostUnfitFilesNamed); ++number)
    Notice(unfit[number] + ", so it is left out");
  if (unfit.size() > kMostUnfitFilesNamed)
    Notice(fmt::format("{} more files are left out", unfit.size() - kMostUnfitFilesNamed));
}

void Importer::ChooseItems() {
  const bool has_checkpoint = !model().hub && !model().source.empty();
  std::vector<std::pair<size_t, store::ItemAddress>> experts;
  std::vector<std::string> lacking;
  uint64_t room_bytes = 0;
  for (size_t group = 0; group < model().groups.size(); ++group) {
    for (size_t number = 0; number < store_.groups[group].index.size(); ++number) {
      const store::Item item = store_.groups[group].index.At(number);
      const bool is_expert = item.kind == store::Item::Kind::kExpert;
      if (item.is_present() && is_expert) room_bytes += item.room_bytes();
      if (item.is_present() || !store_.IsInShare(store_.groups[group], item)) continue;
      if (!has_checkpoint && !files_.Covers(item)) {
        lacking_experts_ += is_expert ? 1 : 0;
        if (NeedsDownload(store_, store_.groups[group], item))
          lacking.push_back(files_.NameOf(item, 0));
      } else if (is_expert) {
        experts.emplace_back(item.first % files_.config().router.experts,
                             store::ItemAddress{group, number});
      } else {
        offered_.insert({group, number});
        offered_bytes_ += item.original_bytes();
      }
    }
  }
  if (!model().hub && !lacking.empty()) {
    Fail(ErrorKind::kNotFound,
         "the install lacks {}{}, and the hub is not there to complete it; give --from any other "
         "folders of experts, or run this with the network{}",
         lacking[0], lacking.size() > 1 ? fmt::format(" and {} more", lacking.size() - 1) : "",
         lacking.size() == lacking_experts_ ? ". With --stream, the rest is imported now" : "");
  }
  std::ranges::sort(experts);  // So that a cap leaves each layer the same part.
  size_t left = 0;
  for (const auto& [in_layer, address] : experts) {
    const store::Item item = store_.groups[address.group].index.At(address.item);
    room_bytes += LargestRoom(store_.manifest, item);
    if (room_bytes > store_.manifest.cap_bytes.value_or(kNoCap)) {
      ++left;
    } else {
      offered_.insert(address);
      offered_bytes_ += item.original_bytes();
    }
  }
  if (left > 0) Notice(fmt::format("the cap leaves out {}", Counted(left, "expert")));
}

void Importer::CheckAhead() { check_.Run(options_.workers, options_.connections); }

void Importer::Run() {
  if (model().hub && model().is_unchecked()) FetchSmallFiles();
  Check();
  // The items that the files lack come first, so that each shard is hashed before it is imported.
  for (bool has_gaps = model().hub && !offered_.empty(); has_gaps;) {
    const size_t rejections = check_.rejected().size();
    DownloadOptions download = {.workers = options_.connections};
    if (store_.manifest.is_streamed) download.experts.emplace();
    download.is_left_out = [&](store::ItemAddress address, const store::Item& item) {
      // A resumed import must not wait for small files, since the hub may be gone by now.
      return Offers(address) || (!options_.is_new && !model().files[item.source[0].file].is_shard);
    };
    store::LiveStore live(store_);
    Download(live, store_.main_model(), client_, download);
    Check();
    has_gaps = check_.rejected().size() > rejections;
  }

  store::LiveStore live(store_);
  WorkerPool workers(options_.workers);
  ByteProgress progress("Importing", offered_bytes_);
  for (size_t group = 0; group < model().groups.size(); ++group) {
    Fill(live, group, workers, progress);
    MarkVerified(live, group);
    if (mover_) mover_->ReleaseAfter(live, group, workers);
  }
  if (mover_) mover_->ReportKept();
  store_ = store::Store::Open(store_.folder);
}

// The hub's have taken the place of the imported ones, and an export needs them if the check fails.
// Download would also hash the shards, and drop the wrong ones.
void Importer::FetchSmallFiles() try {
  store::LiveStore live(store_);
  const hub::RemoteModel remote(client_, model());
  const std::vector<store::Item> items = live.Refresh(0)->Items();
  for (size_t number = 0; number < items.size(); ++number) {
    const store::NumberedItem wanted = {number, items[number]};
    if (!model().files[wanted.item.source[0].file].is_shard &&
        NeedsDownload(store_, store_.groups[0], wanted.item)) {
      hub::FetchItems(remote, live, 0, {&wanted, 1}, {options_.workers.cancellation});
    }
  }
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNetwork) throw;  // The check may do without the hub.
}

void Importer::Check() {
  std::vector<io::File> pins;  // A running model must not evict what is being hashed.
  pins.reserve(store_.groups.size());
  for (const store::Group& group : store_.groups)
    pins.push_back(store::PinGroup(store_.folder, group.name()));
  store_ = store::Store::Open(store_.folder);
  try {
    CheckAhead();
  } catch (const Error& error) {
    const auto is_stored = [&](store::ItemAddress address) {
      return store_.groups[address.group].index.At(address.item).is_present();
    };
    if (error.kind() == ErrorKind::kCorrupt && model().is_unchecked() &&
        std::ranges::any_of(check_.rejected(), is_stored)) {
      model().imported->is_wrong = true;
      Save(ListManifestRecords(store_));
      store::RecordCorrection(store_.folder);
    }
    throw;
  }
  pins.clear();
  if (model().hub && model().is_unchecked()) ConcludeCheck();
}

// Drops what is wrong, and only then records the import as checked.
void Importer::ConcludeCheck() {
  store::LiveStore live(store_);
  const std::set<store::ItemAddress>& rejected = check_.rejected();
  if (!rejected.empty()) store::RecordCorrection(store_.folder);
  for (size_t group = 0; group < model().groups.size(); ++group) {
    std::vector<size_t> wrong;
    for (auto next = rejected.lower_bound({group, 0}); next != rejected.lower_bound({group + 1, 0});
         ++next) {
      wrong.push_back(next->item);
    }
    DropWrong(live, group, wrong);
    MarkVerified(live, group);
  }
  if (!rejected.empty()) store::RecordCorrection(store_.folder);
  std::optional<store::ImportOrigin>& origin = model().imported;
  // The folders that gave a mixture would give it again.
  const bool keeps_folders = options_.replacing != Replacing::kAnything || rejected.empty();
  origin = origin && keeps_folders ? store::ImportOrigin{origin->folders} : store::ImportOrigin();
  Save(ListManifestRecords(store_));
  store_ = store::Store::Open(store_.folder);
}

void Importer::Fill(store::LiveStore& live, size_t group, WorkerPool& workers,
                    ByteProgress& progress) {
  const std::shared_ptr<const store::GroupIndex> index = live.Refresh(group);
  std::vector<std::vector<store::NumberedItem>> batches;
  size_t batch_bytes = kImportBatchBytes;
  for (size_t number = 0; number < index->size(); ++number) {
    store::Item item = index->At(number);
    if (!Offers({group, number}) || item.is_present()) continue;
    batch_bytes += item.original_bytes();
    if (batch_bytes > kImportBatchBytes) {
      batches.emplace_back();
      batch_bytes = item.original_bytes();
    }
    batches.back().push_back({number, std::move(item)});
  }
  workers.ForEach(batches.size(), [&](size_t batch) {
    std::vector<store::PackedItem> packed;
    for (const auto& [number, item] : batches[batch]) {
      store::PackedItem& next = packed.emplace_back(store::PackedItem{number, item});
      next.payload = store::PackItem(next.item, check_.Read({group, number}));
      progress.Add(item.original_bytes());
    }
    live.Add(group, std::move(packed));
  });
  live.opened().groups[group].DropPageCache();
}

void Importer::MarkVerified(store::LiveStore& live, size_t group) const {
  const store::IndexLock lock(store_.folder);
  const std::shared_ptr<const store::GroupIndex> index = live.Refresh(group);
  std::vector<store::NumberedItem> verified;
  for (size_t number = 0; number < index->size(); ++number) {
    store::Item item = index->At(number);
    if (item.state != store::Item::State::kUnverified ||
        check_.FindProof({group, number}) != item.checksum) {
      continue;
    }
    item.state = store::Item::State::kVerified;
    verified.push_back({number, std::move(item)});
  }
  live.Replace(group, verified, lock);
}

void CheckStoredImport(store::Store& store, bool repair, const WorkerOptions& workers) {
  const auto client = std::make_shared<hub::HubClient>();
  const WorkerOptions connections = {kDefaultConnections, workers.cancellation};
  const auto model = [&]() -> const store::StoredModel& {
    return store.manifest.models[store.main_model()];
  };
  if (const store::IndexLock lock(store.folder);
      !AttachToHub(store, client, connections, false, false)) {
    return store::RequireNotWrongImport(store, model());
  }
  const store::Store before = store;
  Importer(store, LoadConfig(store::FindCopies(store.folder, model())), {}, client,
           {.only_checks = true,
            .replacing = repair ? Replacing::kAnything : Replacing::kNothing,
            .workers = workers,
            .connections = connections})
      .Run();
  store::LiveStore live(store);
  const auto was_absent = [&](store::ItemAddress address, const store::Item& item) {
    return item.kind != store::Item::Kind::kOther &&
           !before.groups[address.group].index.At(address.item).is_present();
  };
  Download(live, store.main_model(), client, {.workers = connections, .is_left_out = was_absent});
  // The setup that found a mixture had added the drafter, and stopped before its download.
  for (size_t other = 0; repair && other < store.manifest.models.size(); ++other) {
    if (other != store.main_model()) Download(live, other, client, {.workers = connections});
  }
  store = store::Store::Open(store.folder);
}

}  // namespace deltafin::install
