#include "install/records.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/console.h"
#include "base/fail.h"
#include "format/store/drives.h"
#include "format/store/guard.h"
#include "format/store/spare_indexes.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> ListWithExtension(const fs::path& folder, const std::set<fs::path>& wanted) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (wanted.contains(entry->path().extension())) files.push_back(entry->path());
  }
  return files;
}

bool IsNamedByStore(const Store& store, const fs::path& file) {
  const std::string name = file.filename().string();
  const auto is_of = [&](const Group& group) { return name.starts_with(group.name() + "."); };
  return name.starts_with(kSpareManifestName) || std::ranges::any_of(store.groups, is_of);
}

// What is kept only wastes space, and the next sweep tries again.
void DeleteIfAllowed(const Store& store, const StoreDrive* drive,
                     std::span<const Group* const> holders, std::span<const fs::path> files) {
  if (files.empty()) return;
  try {
    if (drive != nullptr) RequireWritable(store.manifest, *drive);
    DeleteCopied(store, holders, files);
  } catch (const Error&) {
    return;
  }
}

void SweepDrive(const Store& store, const StoreDrive& drive) {
  const fs::path folder = DataFolder(store.manifest, drive);
  DeleteIfAllowed(store, &drive, {}, ListWithExtension(folder, {".new"}));
  std::multimap<std::string, fs::path> by_group;
  for (const fs::path& path : ListWithExtension(folder, {".dat"})) {
    by_group.emplace(path.stem().stem().string(), path);  // GROUP.GENERATION.dat
  }
  for (const Group& group : store.groups) {
    std::vector<fs::path> unnamed;
    for (auto [next, end] = by_group.equal_range(group.name()); next != end; ++next) {
      if (std::ranges::count(group.files, next->second, &FileTable::Entry::path) == 0) {
        unnamed.push_back(next->second);
      }
    }
    DeleteIfAllowed(store, &drive, std::array{&group}, unnamed);
  }
}

}  // namespace

File LockStore(const fs::path& store) {
  File lock = File::OpenToLock(store / kLockName);
  if (!lock.TryToLock()) {
    Fail(ErrorKind::kIo, "another setup or doctor is at work on {}; wait for it to end, or stop it",
         store.string());
  }
  return lock;
}

void RequireCurrent(const Store& store) {
  for (const Group& group : store.groups) {
    const std::optional<GroupIndex> spare = ReadNewestSpareIndex(store, group.name());
    if (spare) RequireNotSuperseded(store, *spare, group.index);
  }
}

bool Record::IsSaved() const {
  try {
    return ReadWholeFile(path, bytes.size()) == bytes;
  } catch (const Error&) {
    return false;
  }
}

void Record::Save() const {
  if (IsSaved()) return;
  if (drive != nullptr) RequireWritable(*manifest, *drive);
  ReplaceWholeFile(path, bytes);
}

std::vector<Record> ListManifestRecords(const Store& store) {
  const std::string text = FormatManifest(store.manifest, store.folder);
  std::vector<Record> records = {{store.folder / kManifestName, text},
                                 {store.folder / kSpareManifestName, text}};
  for (const StoreDrive& drive : store.manifest.drives) {
    // The spare says whose the drive is.
    if (!drive.keeps_spares() || drive.standing == Standing::kUnproven) continue;
    records.push_back(
        {DataFolder(store.manifest, drive) / kSpareManifestName, text, &store.manifest, &drive});
  }
  return records;
}

std::vector<Record> ListIndexRecords(const Store& store, const Group& group) {
  const std::string& bytes = group.index.file_bytes();
  std::vector<Record> records = {{IndexPath(store.folder, group.name()), bytes}};
  for (const StoreDrive& drive : store.manifest.drives) {
    if (!drive.keeps_spares()) continue;
    records.push_back(
        {SpareIndexPath(store.manifest, drive, group.name()), bytes, &store.manifest, &drive});
  }
  return records;
}

void Save(const std::vector<Record>& records) {
  for (const Record& record : records) record.Save();
}

void Sweep(const Store& store) {
  for (const StoreDrive& drive : store.manifest.drives) {
    if (drive.standing == Standing::kOwn) SweepDrive(store, drive);
  }
  DeleteIfAllowed(store, nullptr, {},
                  ListWithExtension(IndexPath(store.folder, "").parent_path(), {".new"}));
}

void ClearDrive(const Store& store, const StoreDrive& drive) {
  if (drive.is_missing) return;
  const fs::path folder = DataFolder(store.manifest, drive);
  if (!drive.original.empty()) {
    return Notice(fmt::format("{} stays, for {}", folder.string(), drive.original.string()));
  }
  if (drive.standing != Standing::kOwn) {
    return Notice(fmt::format(
        "the store no longer needs {}, which stays, since {}; if not, delete it", folder.string(),
        drive.standing == Standing::kDuplicate ? "it may be a backup"
                                               : "another copy of the store may use it"));
  }
  std::vector<const Group*> all;
  for (const Group& group : store.groups) RequireInPlace(store, *all.emplace_back(&group));
  try {
    RequireWritable(store.manifest, drive);
    std::vector<fs::path> files = ListWithExtension(folder, {".dat", ".idx", ".copy", ".new"});
    std::erase_if(files, [&](const fs::path& file) { return !IsNamedByStore(store, file); });
    files.push_back(folder);
    DeleteCopied(store, all, files);
  } catch (const Error& error) {
    Notice(fmt::format("the store no longer needs {}, but {}", folder.string(), error.what()));
  }
}

}  // namespace deltafin
