#include "install/records.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/console.h"
#include "base/fail.h"
#include "store/drives/drives.h"
#include "store/drives/guard.h"
#include "store/spare_indexes.h"

namespace deltafin::install {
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

bool IsNamedByStore(const store::Store& store, const fs::path& file) {
  const std::string name = file.filename().string();
  const auto is_of = [&](const store::Group& group) {
    return name.starts_with(group.name() + ".");
  };
  return name.starts_with(store::kSpareManifestName) || std::ranges::any_of(store.groups, is_of);
}

// A refusal is ignored: what is kept only wastes space, and the next sweep tries again.
void DeleteIfAllowed(const store::Store& store, const store::StoreDrive* drive,
                     std::span<const store::Group* const> holders,
                     std::span<const fs::path> files) {
  if (files.empty()) return;
  try {
    if (drive != nullptr) store::RequireWritable(store.manifest, *drive);
    store::DeleteCopied(store, holders, files);
  } catch (const Error&) {
    return;
  }
}

void SweepDrive(const store::Store& store, const store::StoreDrive& drive) {
  const fs::path folder = store::DataFolder(store.manifest, drive);
  DeleteIfAllowed(store, &drive, {}, ListWithExtension(folder, {".new"}));
  std::multimap<std::string, fs::path> by_group;
  for (const fs::path& path : ListWithExtension(folder, {".dat"})) {
    by_group.emplace(path.stem().stem().string(), path);  // GROUP.GENERATION.dat
  }
  for (const store::Group& group : store.groups) {
    std::vector<fs::path> unnamed;
    for (auto [next, end] = by_group.equal_range(group.name()); next != end; ++next) {
      if (std::ranges::count(group.files, next->second, &io::FileTable::Entry::path) == 0) {
        unnamed.push_back(next->second);
      }
    }
    DeleteIfAllowed(store, &drive, std::array{&group}, unnamed);
  }
}

}  // namespace

io::File LockStore(const fs::path& store) {
  io::File lock = io::File::OpenToLock(store / store::kLockName);
  if (!lock.TryToLock()) {
    Fail(ErrorKind::kIo, "another setup or doctor is at work on {}; wait for it to end, or stop it",
         store.string());
  }
  return lock;
}

void RequireCurrent(const store::Store& store) {
  for (const store::Group& group : store.groups) {
    const std::optional<store::GroupIndex> spare = store::ReadNewestSpareIndex(store, group.name());
    if (spare) store::RequireNotSuperseded(store, *spare, group.index);
  }
}

bool Record::IsSaved() const {
  try {
    return io::ReadWholeFile(path, bytes.size()) == bytes;
  } catch (const Error&) {
    return false;
  }
}

void Record::Save() const {
  if (IsSaved()) return;
  if (drive != nullptr) store::RequireWritable(*manifest, *drive);
  io::ReplaceWholeFile(path, bytes);
}

std::vector<Record> ListManifestRecords(const store::Store& store) {
  const std::string text = store::FormatManifest(store.manifest, store.folder);
  std::vector<Record> records = {{store.folder / store::kManifestName, text},
                                 {store.folder / store::kSpareManifestName, text}};
  for (const store::StoreDrive& drive : store.manifest.drives) {
    // The spare says whose the drive is.
    if (!drive.keeps_spares() || drive.ownership == store::Ownership::kUnproven) continue;
    records.push_back({store::DataFolder(store.manifest, drive) / store::kSpareManifestName, text,
                       &store.manifest, &drive});
  }
  return records;
}

std::vector<Record> ListIndexRecords(const store::Store& store, const store::Group& group) {
  const std::string& bytes = group.index.file_bytes();
  std::vector<Record> records = {{store::IndexPath(store.folder, group.name()), bytes}};
  for (const store::StoreDrive& drive : store.manifest.drives) {
    if (!drive.keeps_spares()) continue;
    records.push_back({store::SpareIndexPath(store.manifest, drive, group.name()), bytes,
                       &store.manifest, &drive});
  }
  return records;
}

void Save(const std::vector<Record>& records) {
  for (const Record& record : records) record.Save();
}

void Sweep(const store::Store& store) {
  for (const store::StoreDrive& drive : store.manifest.drives) {
    if (drive.ownership == store::Ownership::kOwn) SweepDrive(store, drive);
  }
  DeleteIfAllowed(store, nullptr, {},
                  ListWithExtension(store::IndexPath(store.folder, "").parent_path(), {".new"}));
}

void ClearDrive(const store::Store& store, const store::StoreDrive& drive) {
  if (drive.is_missing) return;
  const fs::path folder = store::DataFolder(store.manifest, drive);
  if (!drive.original.empty()) {
    return Notice(fmt::format("{} stays, for {}", folder.string(), drive.original.string()));
  }
  if (drive.ownership != store::Ownership::kOwn) {
    return Notice(fmt::format(
        "the store no longer needs {}, which stays, since {}; if not, delete it", folder.string(),
        drive.ownership == store::Ownership::kDuplicate ? "it may be a backup"
                                                        : "another copy of the store may use it"));
  }
  std::vector<const store::Group*> all;
  for (const store::Group& group : store.groups)
    store::RequireInPlace(store, *all.emplace_back(&group));
  try {
    store::RequireWritable(store.manifest, drive);
    std::vector<fs::path> files = ListWithExtension(folder, {".dat", ".idx", ".copy", ".new"});
    std::erase_if(files, [&](const fs::path& file) { return !IsNamedByStore(store, file); });
    files.push_back(folder);
    store::DeleteCopied(store, all, files);
  } catch (const Error& error) {
    Notice(fmt::format("the store no longer needs {}, but {}", folder.string(), error.what()));
  }
}

}  // namespace deltafin::install
