#include "install/installer.h"

#include <algorithm>

#include "base/fail.h"
#include "format/open_model.h"
#include "format/store/drives.h"
#include "install/census.h"
#include "install/drive_list.h"
#include "install/group_writer.h"
#include "install/inventory.h"
#include "install/records.h"
#include "install/salvage.h"
#include "install/space_plan.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

bool HasStoredIndex(const fs::path& store) {
  try {
    return GroupIndex::Read(IndexPath(store, "main.files")).header().generation > 0;
  } catch (const Error&) {
    return false;
  }
}

// The folder may hold other things, but none that the store would take for its own.
void RequireRoomForNewStore(const fs::path& folder) {
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    Fail(ErrorKind::kUsage, "{} is not a folder; give --model a folder for the store",
         folder.string());
  }
  if (fs::exists(folder / "config.json")) {
    Fail(ErrorKind::kUsage,
         "{} is a checkpoint, which is never written to; give it to --from, and give --model a new "
         "folder for the store",
         folder.string());
  }
  if (HasStoredIndex(folder)) {
    Fail(ErrorKind::kCorrupt, "{} holds a store that has lost its {}; {}", folder.string(),
         kManifestName, SuggestRepair(folder));
  }
  for (const fs::path& own : {folder / kMainModel, IndexPath(folder, "").parent_path()}) {
    if (!fs::exists(own) || fs::exists(folder / kLockName)) continue;
    Fail(ErrorKind::kUsage, "{} is in the store's way; give --model a new folder", own.string());
  }
}

void RequireOutside(const fs::path& folder, const fs::path& checkpoint) {
  if (!IsWithin(folder, checkpoint)) return;
  Fail(ErrorKind::kUsage, "{} is inside the checkpoint, which is never written to; name another",
       folder.string());
}

}  // namespace

Installer::Installer(SetupOptions options)
    : options_(std::move(options)),
      store_{ResolveFolder(options_.store)},
      is_new_(!IsStore(store_.folder)) {
  if (options_.from && IsStore(*options_.from)) {
    Fail(ErrorKind::kUsage, "--from {} is a store; give it to --model to re-place it, or export it",
         options_.from->string());
  }
  if (!is_new_) {
    Reopen();
  } else {
    RequireRoomForNewStore(store_.folder);
    if (!options_.from) {
      Fail(ErrorKind::kUsage, "there is no store at {} yet; give --from the checkpoint to pack",
           store_.folder.string());
    }
    Describe(*options_.from);
  }

  const Manifest before = store_.manifest;
  store_.Adopt(ChooseDrives(store_, options_.drives));
  store_.manifest.copies = options_.copies.value_or(before.copies);
  const fs::path& checkpoint = store_.manifest.models[store_.main_model()].source;
  if (is_new_) RequireOutside(store_.folder, checkpoint);
  for (const StoreDrive& drive : store_.manifest.drives) {
    if (!before.FindDrive(drive.id) && fs::exists(checkpoint / "config.json")) {
      RequireOutside(drive.folder, checkpoint);
    }
  }
  // A drive that was found only now, where --drive pointed, may know more than the others.
  if (!is_new_) RequireCurrent(store_);

  for (const StoredModel& model : store_.manifest.models) {
    sources_.push_back(std::make_unique<Source>(model));
  }
  std::span<const ShardRelease> releases;
  if (options_.move) releases = mover_.emplace(store_, *sources_[store_.main_model()]).releases();
  planned_bytes_ = PlanSpace(store_, before, releases);
  CountPendingItems();
}

uint64_t Installer::released_bytes() const {
  uint64_t bytes = 0;
  if (!mover_) return bytes;
  for (const ShardRelease& release : mover_->releases()) bytes += release.freed_bytes;
  return bytes;
}

void Installer::Describe(const fs::path& checkpoint) {
  const Inventory inventory = TakeInventory(checkpoint, kMainModel);
  store_.manifest = {.id = MakeRandomId(), .models = {inventory.model}};
  for (size_t i = 0; i < inventory.groups.size(); ++i) {
    const IndexHeader header = {store_.manifest.id,
                                GroupName(inventory.model, inventory.model.groups[i])};
    store_.groups.push_back({0, GroupIndex(header, inventory.groups[i])});
  }
}

void Installer::Reopen() {
  if (!options_.dry_run) lock_.emplace(LockStore(store_.folder));
  store_ = Store::Open(store_.folder);
  RequireCurrent(store_);
  if (options_.from) ChangeSource(store_.manifest.models[store_.main_model()], *options_.from);
  // What an earlier setup left unfinished would count against the free space.
  if (!options_.dry_run) Sweep(store_);
}

void Installer::CountPendingItems() {
  for (const Group& group : store_.groups) {
    if (!NeedsWriting(store_, group)) continue;
    Source& source = *sources_[group.model];
    for (const Item& item : group.index.Items()) {
      if (group.is_stored() && !item.is_present()) continue;
      pending_bytes_ += item.original_bytes();
      if (item.is_present()) {
        RequireSalvageable(store_, group, item, source);
      } else {
        source.Require(item);
      }
    }
  }
}

void Installer::Run() {
  DELTAFIN_ASSERT(!options_.dry_run);
  Begin();
  Crew crew(options_.crew);
  Meter meter("Writing the store", pending_bytes_);
  for (size_t number = 0; number < store_.groups.size(); ++number) {
    Group& group = store_.groups[number];
    const bool is_from_source = !group.is_stored();
    if (NeedsWriting(store_, group)) {
      const auto make_payload = [&](Item& item) {
        Bytes payload = MakePayload(group, item);
        if (item.is_present()) meter.Add(item.original_bytes());
        return payload;
      };
      group = WriteGroup(store_, group, make_payload, crew);
      Save(ListIndexRecords(store_, group));
      Sweep(store_);
    }
    if (!mover_) continue;
    if (!is_from_source) mover_->Compare(group, crew);
    mover_->ReleaseAfter(number);
  }
  RetireDrives();
}

// Saving the manifest is what makes the folder a store, so all that it needs comes before that.
void Installer::Begin() {
  const std::vector<Record> manifests = ListManifestRecords(store_);
  for (const StoreDrive& drive : store_.manifest.drives) {
    if (!drive.is_retiring) MakeFolder(drive.folder);
  }
  if (is_new_) {
    MakeFolder(store_.folder);
    lock_.emplace(LockStore(store_.folder));
    if (IsStore(store_.folder)) {
      Fail(ErrorKind::kIo, "another setup has just begun a store at {}; run this one again",
           store_.folder.string());
    }
    const StoredModel& model = store_.manifest.models[0];
    for (const ModelFile& file : model.files) {
      if (!file.copy_checksum) continue;
      Record{store_.folder / model.name / file.name,
             ReadWholeFile(model.source / file.name, file.bytes)}
          .Save();
    }
    for (const Group& group : store_.groups) ListIndexRecords(store_, group)[0].Save();
    SyncFolder(store_.folder.parent_path());
  }
  Save(manifests);
  for (const StoreDrive& drive : store_.manifest.drives) {
    if (drive.is_retiring) continue;
    SyncFolder(drive.folder);
    SyncFolder(drive.folder.parent_path());
  }
  for (const Group& group : store_.groups) Save(ListIndexRecords(store_, group));
}

Bytes Installer::MakePayload(const Group& group, Item& item) {
  Source& source = *sources_[group.model];
  if (!group.is_stored()) {
    item.state = Item::State::kVerified;
    return PackItem(item, source.Read(item));
  }
  return SalvagePayload(store_, group, item, source);
}

void Installer::RetireDrives() {
  Manifest manifest = store_.manifest;
  for (const StoreDrive& drive : manifest.drives) {
    if (!drive.is_retiring) continue;
    DELTAFIN_ASSERT(!HoldsData(store_, drive));
    ClearDrive(manifest, drive);
  }
  std::erase_if(manifest.drives, [](const StoreDrive& drive) { return drive.is_retiring; });
  store_.Adopt(std::move(manifest));
  Save(ListManifestRecords(store_));
}

}  // namespace deltafin
