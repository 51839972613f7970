#include "install/recovery.h"

#include <deque>
#include <optional>
#include <set>

#include "base/fail.h"
#include "format/open_model.h"
#include "format/store/drives.h"
#include "install/records.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Throws unless there is a sound one that agrees with the manifest.
GroupIndex RecoverIndex(const Store& store, const std::string& name) {
  const fs::path path = IndexPath(store.folder, name);
  std::optional<GroupIndex> best = ReadSpareIndex(store.manifest, name);
  try {
    GroupIndex own = ReadGroupIndex(path, store.manifest, name);
    const bool is_outdone = best && (own.header().generation < best->header().generation ||
                                     (own.header().generation == best->header().generation &&
                                      best->file_bytes().starts_with(own.file_bytes())));
    if (!is_outdone) best = std::move(own);
  } catch (const Error& error) {
    if (!best) Fail(error.kind(), "{}, and no drive has a spare", error.what());
  }
  for (const DataFile& file : best->header().files) {
    if (store.manifest.FindDrive(file.drive_id)) continue;
    Fail(ErrorKind::kCorrupt, "{} names a drive that no manifest lists", path.string());
  }
  return std::move(*best);
}

Store RecoverWith(const fs::path& folder, Manifest manifest) {
  Store store = {folder, std::move(manifest)};
  for (size_t model = 0; model < store.manifest.models.size(); ++model) {
    const StoredModel& stored = store.manifest.models[model];
    for (const std::string& group : stored.groups) {
      store.groups.push_back(store.OpenGroup(model, RecoverIndex(store, GroupName(stored, group))));
    }
  }
  return store;
}

}  // namespace

bool HasStoreRemains(const fs::path& folder) {
  std::error_code error;
  return IsStore(folder) || fs::exists(IndexPath(folder, "main.files"), error);
}

Store RecoverStore(const fs::path& folder) {
  std::deque<fs::path> untried = {folder / kManifestName, folder / kSpareManifestName};
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("deltafin-")) {
      untried.push_back(entry.path() / kSpareManifestName);
    }
  }
  std::set<fs::path> tried;
  std::optional<Store> best;
  std::string first_failure;
  std::optional<std::string> id;
  for (; !untried.empty(); untried.pop_front()) {
    const fs::path path = untried.front();
    if (!tried.insert(path).second) continue;
    try {
      Manifest manifest = ReadManifest(path, folder);
      // The folder may also be a drive of another store.
      if (path.parent_path() == folder) {
        id = manifest.id;
      } else if (manifest.id != id) {
        ReadGroupIndex(IndexPath(folder, "main.files"), manifest, "main.files");
      }
      FindDrives(manifest);
      for (const StoreDrive& drive : manifest.drives) {
        untried.push_back(DataFolder(manifest, drive) / kSpareManifestName);
      }
      if (best && CountMissingDrives(manifest) >= CountMissingDrives(best->manifest)) continue;
      best = RecoverWith(folder, std::move(manifest));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnsupported) throw;
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (best) return std::move(*best);
  Fail(ErrorKind::kCorrupt,
       "{}; connect all of the store's drives, copy {} from the deltafin-* folder of one into {}, "
       "and {}",
       first_failure, kSpareManifestName, folder.string(), SuggestRepair(folder));
}

}  // namespace deltafin
