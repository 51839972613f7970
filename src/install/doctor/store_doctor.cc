#include "install/doctor/store_doctor.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/fail.h"
#include "format/checkpoint/file_digests.h"
#include "install/doctor/recovery.h"
#include "install/doctor/repair.h"
#include "install/doctor/stripe_check.h"
#include "install/import/folders.h"
#include "install/import/importer.h"
#include "install/records.h"
#include "install/setup/drive_list.h"
#include "install/stored_digests.h"
#include "io/files/mounts.h"
#include "io/watchdog/deadline.h"
#include "store/drives/drives.h"
#include "store/drives/guard.h"
#include "store/drives/ownership.h"
#include "store/drives/placement.h"
#include "store/locks.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

// Compares manifests by meaning, not text: people edit paths, and drives are found at new ones.
bool SaysTheSame(const fs::path& file, const store::Store& store) {
  try {
    store::Manifest read = store::ReadManifest(file, store.folder);
    store::FindDrives(read);
    const auto lacks = [&](const store::StoreDrive& drive) { return !read.FindDrive(drive.id); };
    const bool is_spare = file.filename() == store::kSpareManifestName;
    return read.id == store.manifest.id && std::ranges::none_of(store.manifest.drives, lacks) &&
           (read.may_hold_coded || !store.HasCodedGroups()) &&
           (is_spare ||
            store::CountMissingDrives(read) <= store::CountMissingDrives(store.manifest));
  } catch (const Error&) {
    return false;
  }
}

// A kill between two appends, or within one, is no damage: the next append repairs it.
bool IsOnlyBehind(const Record& record, const store::Group& group) {
  try {
    const store::GroupIndex read = store::GroupIndex::Read(record.path);
    return group.index.stale_records() > 0 && record.bytes.starts_with(read.file_bytes()) &&
           !read.has_damaged_tail();
  } catch (const Error&) {
    return false;
  }
}

class StoreDoctor {
 public:
  explicit StoreDoctor(const DoctorOptions& options)
      : options_(options),
        lock_(LockStore(options.store)),
        store_(RecoverStore(store::ResolveFolder(options.store))) {
    if (store_.manifest.uses_hub()) BlockEviction();
    if (options.from.empty()) return;
    const SortedSources sources =
        SortImportSources(options.from, main_model().imported.has_value());
    checkpoint_ = sources.checkpoint;
    store::StoredModel& model = main_model();
    if (sources.checkpoint) ChangeSource(model, *sources.checkpoint);
    if (sources.folders.empty()) return;
    if (!main_model().is_filled_by_item()) {
      Fail(ErrorKind::kUsage, "the store is made from a checkpoint; give --from that checkpoint");
    }
    model.ImportFrom(sources.folders);
  }

  StoreReport Examine() {
    report_.contents = CountContents(store_);
    report_.checked_bytes = report_.contents.stripe_bytes;
    CheckOwnership();
    CheckRecords();
    CheckMissingDrives();
    if (options_.repair) {
      store::ExcludeDataFromBackups(store_.manifest);
    } else {
      index_lock_.reset();
    }
    CheckData();
    CheckPlainCopies();
    if (std::ranges::all_of(report_.problems, &Problem::is_repaired)) CheckDigests();
    if (checkpoint_) CheckKnownDigests(*checkpoint_);
    if (main_model().is_unchecked() && std::ranges::all_of(report_.problems, &Problem::is_repaired))
      CheckImport();
    const StoreContents& contents = report_.contents;
    const bool awaits_hashes = store_.manifest.uses_hub() && !store_.manifest.is_streamed &&
                               !main_model().is_unchecked() && store_.manifest.share.is_whole() &&
                               contents.unverified_bytes > 0;
    const std::optional<store::ImportOrigin>& imported = main_model().imported;
    if ((contents.unstored_groups > 0 || contents.bytes_to_download > 0 || awaits_hashes) &&
        !(imported && imported->is_wrong)) {
      report_.problems.push_back(
          {store_.folder, fmt::format("the store {} is not finished", store_.folder.string()),
           SuggestCommand("setup", store_.folder)});
    }
    report_.manifest = store_.manifest;
    return std::move(report_);
  }

 private:
  store::StoredModel& main_model() { return store_.manifest.models[store_.main_model()]; }

  // Other processes may go on adding experts once the metadata is checked, but evict none.
  void BlockEviction() {
    index_lock_.emplace(store_.folder);
    store_ = RecoverStore(store_.folder);
    for (const store::Group& group : store_.groups)
      pins_.push_back(store::PinGroup(store_.folder, group.name()));
  }

  // Reports a problem, and with --repair first calls `repair`, which throws if it cannot.
  void ReportOrRepair(const fs::path& path, std::string_view fault,
                      const std::function<void()>& repair) {
    Problem problem = {path, fmt::format("{} {}", path.string(), fault)};
    try {
      if (options_.repair) {
        repair();
      } else {
        problem.remedy = store::SuggestRepair(store_.folder);
      }
    } catch (const Error& error) {
      problem.remedy = error.what();
    }
    report_.problems.push_back(std::move(problem));
  }

  void ReportOrRepair(const Record& record) {
    std::error_code error;
    ReportOrRepair(record.path,
                   fs::exists(record.path, error) ? "is damaged or out of date" : "is missing",
                   [&] { record.Save(); });
  }

  void CheckOwnership() {
    for (const store::StoreDrive& drive : store_.manifest.drives) {
      const std::string folder = drive.folder.string();
      if (drive.ownership == store::Ownership::kBorrowed && !drive.is_retiring) {
        report_.problems.push_back(
            {drive.folder,
             fmt::format("{} is a copy of {}, and cannot be checked as a backup: no copy of the "
                         "drive at {} was found, so the original's was read",
                         store_.folder.string(), drive.original.string(), folder),
             fmt::format("if you have a copy of that drive, put its path in {}",
                         (store_.folder / store::kManifestName).string())});
      } else if (drive.ownership == store::Ownership::kDuplicate && drive.inode != 0) {
        report_.problems.push_back(
            {drive.last_seen,
             fmt::format("the drive at {} is missing, and a copy of it at {} was read",
                         drive.last_seen.string(), folder),
             store::SuggestReconnecting(store_.folder)});
      } else if (store::WasLeftBehind(store_.manifest, drive)) {
        report_.problems.push_back(
            {drive.folder,
             fmt::format("{} was copied without the drive at {}, and cannot be checked as a "
                         "backup: the original's drive was read",
                         store_.folder.string(), folder),
             fmt::format("if you have a copy of that drive, put its path in {}. If the original "
                         "is gone for good, {}",
                         (store_.folder / store::kManifestName).string(),
                         SuggestCommand("setup --take-over", store_.folder))});
      } else if (drive.ownership == store::Ownership::kUnproven) {
        // Version 0.1 did not record what would tell a drive from its copy.
        Notice((drive.inode == 0 ? "this may be no check of a backup, because " : "") +
               store::DescribeUnprovenDrive(store_.manifest, drive));
      }
    }
  }

  // Brings a sound file up to date. Only setup takes over a drive that may be another store's.
  static void Refresh(const Record& record) {
    if (record.drive == nullptr || record.drive->ownership == store::Ownership::kOwn) record.Save();
  }

  void ClaimIfSure() {
    const auto is_sure = [](const store::StoreDrive& drive) {
      return drive.ownership == store::Ownership::kOwn && !drive.is_missing;
    };
    if (std::ranges::all_of(store_.manifest.drives, is_sure)) store::ClaimDrives(store_.manifest);
  }

  void CheckRecords() {
    if (options_.repair) {
      ClaimIfSure();
      store::MakeFolderInStore(store_.folder, store::IndexPath(store_.folder, "").parent_path());
    }
    for (const Record& record : ListManifestRecords(store_)) {
      if (!SaysTheSame(record.path, store_)) {
        ReportOrRepair(record);
      } else if (options_.repair) {
        Refresh(record);
      }
    }
    for (const store::Group& group : store_.groups) {
      for (const Record& record : ListIndexRecords(store_, group)) {
        if (record.IsSaved()) continue;
        if (!IsOnlyBehind(record, group)) {
          ReportOrRepair(record);
        } else if (options_.repair) {
          record.Save();
        }
      }
    }
  }

  // A drive whose folder is there but empty was wiped or replaced, unless the file system that it
  // was on is not mounted. Not every absent mount shows, so it is touched only if all of its data
  // can be put back.
  bool CanRefill(size_t number) const {
    const store::StoreDrive& drive = store_.manifest.drives[number];
    const std::optional<store::StoreHome>& home = store_.manifest.home;
    const bool is_originals = home && store::FindOriginal(store_.manifest, *home) &&
                              !store::IsWithin(drive.folder, store_.folder);
    const bool is_unmounted = !store::IsWithin(io::FindMount(drive.folder).point, drive.mount) ||
                              !io::FindEmptyMountPoint(drive.folder).empty();
    if (is_originals || is_unmounted) return false;
    std::error_code error;
    if (drive.is_retiring || !fs::is_directory(drive.folder, error) ||
        store::QueryDriveSpace(drive.folder, 0).room_bytes < report_.contents.drive_bytes[number]) {
      return false;
    }
    try {
      for (const store::Group& group : store_.groups) {
        Source source(store_.manifest.models[group.model], store_.folder);
        for (const store::Item& item : group.index.Items())
          RequireRecoverable(store_, group, item, source);
      }
    } catch (const Error&) {
      return false;
    }
    return true;
  }

  void CheckMissingDrives() {
    store::Manifest manifest = store_.manifest;
    for (size_t number = 0; number < manifest.drives.size(); ++number) {
      store::StoreDrive& drive = manifest.drives[number];
      const bool is_needed = HoldsData(store_, drive) || (drive.inode != 0 && !drive.is_retiring);
      if (!drive.is_missing || !is_needed) continue;
      std::optional<store::FolderAnchor> anchor;
      if (!io::IsHung(drive.folder)) anchor.emplace(drive.folder);
      const bool can_refill = anchor && CanRefill(number);
      Problem problem = {drive.folder,
                         fmt::format("the drive at {} is missing", drive.folder.string()),
                         store::SuggestReconnecting(store_.folder)};
      if (can_refill) {
        problem.fault = fmt::format("the drive at {} has none of its data", drive.folder.string());
        problem.remedy = fmt::format("mount it there, or {} to fill that folder anew",
                                     store::SuggestRepair(store_.folder));
      }
      if (can_refill && options_.repair) {
        store::MakeDataFolder(manifest, drive, *anchor);
        drive.inode = drive.found_inode;
        problem.remedy.clear();
      }
      drive_problems_[number] = report_.problems.size();
      report_.problems.push_back(std::move(problem));
    }
    if (!options_.repair || drive_problems_.empty()) return;
    store_.Adopt(std::move(manifest));
    for (const Record& record : ListManifestRecords(store_)) Refresh(record);
    for (const store::Group& group : store_.groups) Save(ListIndexRecords(store_, group));
  }

  void CheckData() {
    WorkerPool workers(options_.workers);
    ByteProgress progress("Checking the store", report_.checked_bytes);
    for (size_t model = 0; model < store_.manifest.models.size(); ++model) {
      Source source(store_.manifest.models[model], store_.folder);
      for (const store::Group& group : store_.groups) {
        if (group.model != model) continue;
        const std::vector<FileDamage> damage =
            CheckStripes(store_, group, source, options_.repair, workers, progress);
        for (size_t file = 0; file < damage.size(); ++file) {
          if (damage[file].stripes > 0) Report(group.files[file], damage[file]);
        }
      }
    }
    store_.Adopt(store_.manifest);  // Opens the files that were made anew.
  }

  // A whole drive is one problem, not one for each of its files.
  void Report(const io::FileTable::Entry& file, const FileDamage& damage) {
    const store::StoreDrive& drive = store_.manifest.drives[file.drive];
    if (drive_problems_.contains(file.drive)) {
      if (damage.obstacle.empty()) return;
      report_.problems[drive_problems_[file.drive]].remedy =
          fmt::format("connect it; without it {}", damage.obstacle);
      return;
    }
    const std::string fault =
        file.is_lost ? "is missing or cannot be opened"
                     : fmt::format("has {} damaged {}, from byte {}", damage.stripes,
                                   damage.stripes == 1 ? "piece" : "pieces", damage.first_offset);
    Problem problem = {
        file.path,
        fmt::format("on the drive at {}, {} {}", drive.folder.string(), file.path.string(), fault),
        damage.obstacle};
    if (!options_.repair && problem.remedy.empty())
      problem.remedy = store::SuggestRepair(store_.folder);
    report_.problems.push_back(std::move(problem));
  }

  void CheckPlainCopies() {
    for (size_t model = 0; model < store_.manifest.models.size(); ++model) {
      const store::StoredModel& stored = store_.manifest.models[model];
      for (size_t number = 0; number < stored.files.size(); ++number) {
        const ModelFile& file = stored.files[number];
        if (!file.copy_checksum || store::IsCopySound(store_.folder, stored, file)) continue;
        const fs::path path = store_.folder / stored.name / file.name;
        ReportOrRepair(path, "is missing or damaged", [&] {
          SavePlainCopy(store_, stored, file, ReadStoredFile(store_, model, number));
        });
      }
    }
  }

  void CheckDigests() {
    WorkerPool workers(options_.workers);
    for (size_t model = 0; model < store_.manifest.models.size(); ++model) {
      const DigestCheck check =
          CheckStoredDigests(store_, model, [](size_t) { return true; }, workers);
      std::ranges::copy(check.problems, std::back_inserter(report_.problems));
      // Setup hashes the rest of an unfinished store as it goes on.
      if (model != store_.main_model() ||
          !std::ranges::all_of(store_.groups, &store::Group::is_stored)) {
        continue;
      }
      if (RecordDigests(store_, check, workers) || !store_.manifest.home) SaveManifest();
    }
  }

  void CheckImport() {
    // Setup checks an unfinished import as it goes on.
    if (!main_model().hub && report_.contents.bytes_to_download > 0) return;
    pins_.clear();
    index_lock_.reset();
    try {
      CheckStoredImport(store_, options_.repair, options_.workers);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCorrupt) throw;
      report_.problems.push_back({store_.folder, "the import fails its check", error.what()});
    }
    report_.contents = CountContents(store_);
  }

  // A store of version 0.1 whose source was gone took its digests from its own bytes.
  void CheckKnownDigests(const fs::path& source) {
    for (const ModelFile& file : store_.manifest.models[store_.main_model()].files) {
      const std::string known = FindKnownDigest(source, file.name).value_or(KnownDigest()).digest;
      if (!file.is_shard || known.size() != file.digest.size() || known == file.digest) continue;
      report_.problems.push_back(
          {store_.folder,
           fmt::format("the store's {} does not have the digest that the hub gave the one in {}",
                       file.name, source.string()),
           "unless that is another model, the store was made from a damaged file; make a new one"});
    }
  }

  void SaveManifest() {
    ClaimIfSure();
    try {
      for (const Record& record : ListManifestRecords(store_)) Refresh(record);
    } catch (const Error& error) {
      Notice(fmt::format("the store's manifest is not brought up to date: {}", error.what()));
    }
  }

  const DoctorOptions& options_;
  io::File lock_;
  store::Store store_;
  std::optional<fs::path> checkpoint_;  // The one that --from named.
  std::optional<store::IndexLock> index_lock_;
  std::vector<io::File> pins_;
  StoreReport report_;
  std::map<size_t, size_t> drive_problems_;  // For each missing drive, its place in the report.
};

}  // namespace

StoreReport ExamineStore(const DoctorOptions& options) { return StoreDoctor(options).Examine(); }

}  // namespace deltafin::install
