#include "install/records.h"

#include <functional>
#include <set>

#include "base/console.h"
#include "base/fail.h"
#include "format/store/drives.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// What cannot be deleted only wastes space, and the next sweep tries again.
void DeleteIn(const fs::path& folder, const std::function<bool(const fs::path&)>& is_waste) {
  std::vector<fs::path> waste;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (is_waste(entry->path())) waste.push_back(entry->path());
  }
  for (const fs::path& path : waste) fs::remove(path, error);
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

std::optional<GroupIndex> ReadSpareIndex(const Manifest& manifest, std::string_view group_name) {
  std::optional<GroupIndex> newest;
  for (const StoreDrive& drive : manifest.drives) {
    try {
      GroupIndex spare =
          ReadGroupIndex(SpareIndexPath(manifest, drive, group_name), manifest, group_name);
      if (!newest || spare.header().generation > newest->header().generation) {
        newest = std::move(spare);
      }
    } catch (const Error&) {
      continue;  // Another drive may have a sound one.
    }
  }
  return newest;
}

void RequireCurrent(const Store& store) {
  for (const Group& group : store.groups) {
    const std::optional<GroupIndex> spare = ReadSpareIndex(store.manifest, group.name());
    if (spare && spare->header().generation > group.index.header().generation) {
      Fail(ErrorKind::kCorrupt, "{} is older than the data on the drives; {}",
           IndexPath(store.folder, group.name()).string(), SuggestRepair(store.folder));
    }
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
  MakeFolder(path.parent_path());
  ReplaceWholeFile(path, bytes);
}

std::vector<Record> ListManifestRecords(const Store& store) {
  const std::string text = FormatManifest(store.manifest, store.folder);
  std::vector<Record> records = {{store.folder / kManifestName, text},
                                 {store.folder / kSpareManifestName, text}};
  for (const StoreDrive& drive : store.manifest.drives) {
    if (!drive.keeps_spares()) continue;
    records.push_back({DataFolder(store.manifest, drive) / kSpareManifestName, text});
  }
  return records;
}

std::vector<Record> ListIndexRecords(const Store& store, const Group& group) {
  const std::string& bytes = group.index.file_bytes();
  std::vector<Record> records = {{IndexPath(store.folder, group.name()), bytes}};
  for (const StoreDrive& drive : store.manifest.drives) {
    if (!drive.keeps_spares()) continue;
    records.push_back({SpareIndexPath(store.manifest, drive, group.name()), bytes});
  }
  return records;
}

void Save(const std::vector<Record>& records) {
  for (const Record& record : records) record.Save();
}

void Sweep(const Store& store) {
  std::set<fs::path> named;
  for (const Group& group : store.groups) {
    for (const FileTable::Entry& file : group.files) named.insert(file.path);
  }
  const auto is_waste = [&](const fs::path& path) {
    return path.extension() == ".new" || (path.extension() == ".dat" && !named.contains(path));
  };
  for (const StoreDrive& drive : store.manifest.drives) {
    DeleteIn(DataFolder(store.manifest, drive), is_waste);
  }
  DeleteIn(IndexPath(store.folder, "").parent_path(), is_waste);
}

void ClearDrive(const Manifest& manifest, const StoreDrive& drive) {
  const fs::path folder = DataFolder(manifest, drive);
  DeleteIn(folder, [](const fs::path& path) {
    return std::set<fs::path>{".dat", ".idx", ".copy", ".new"}.contains(path.extension());
  });
  std::error_code error;
  fs::remove(folder, error);
  if (error) {
    Notice(fmt::format("the store no longer needs {}, but cannot delete it: {}", folder.string(),
                       error.message()));
  }
}

}  // namespace deltafin
