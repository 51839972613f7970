#include "install/doctor/recovery.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "base/fail.h"
#include "open/open_model.h"
#include "store/drives/drives.h"
#include "store/drives/ownership.h"
#include "store/spare_indexes.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

// The newest sound copy of an index. Throws unless there is one that agrees with the manifest.
store::GroupIndex RecoverIndex(const store::Store& store, const std::string& name) {
  const fs::path path = store::IndexPath(store.folder, name);
  std::optional<store::GroupIndex> best = store::ReadNewestSpareIndex(store, name);
  try {
    store::GroupIndex own = store::ReadGroupIndex(path, store.manifest, name);
    if (!best || !store::Supersedes(store, *best, own)) best = std::move(own);
  } catch (const Error& error) {
    if (!best) Fail(error.kind(), "{}, and no drive has a spare", error.what());
  }
  for (const store::DataFile& file : best->header().files) {
    if (store.manifest.FindDrive(file.drive_id)) continue;
    Fail(ErrorKind::kCorrupt, "{} names a drive that no manifest lists", path.string());
  }
  return std::move(*best);
}

// Which store the folder holds, by a vote of its metadata. A file that was overwritten by another
// store's is outvoted, and so is the spare of a store that uses the folder as a drive.
std::optional<std::string> ElectStoreId(const fs::path& folder) {
  std::map<std::string, size_t> votes;
  for (const std::string_view name : {store::kManifestName, store::kSpareManifestName}) {
    try {
      const store::Manifest manifest = store::ReadManifest(folder / name, folder);
      votes[manifest.id] += manifest.home && manifest.home->folder == folder ? 3 : 2;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnsupported) throw;
    }
  }
  for (const fs::path& path : store::ListEntries(store::IndexPath(folder, "").parent_path())) {
    try {
      votes[store::GroupIndex::Read(path).header().store_id] += 2;
    } catch (const Error&) {
      continue;
    }
  }
  if (votes.empty()) return std::nullopt;
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

// A copy of the store that has drives of its own still has the same id. Lower is better.
auto RankManifest(const store::Manifest& manifest) {
  return std::pair(manifest.home && store::MayBeCopy(manifest),
                   store::CountMissingDrives(manifest));
}

}  // namespace

store::Store RecoverWith(store::Manifest manifest) {
  store::Store store = {manifest.folder};
  store.manifest = std::move(manifest);
  for (size_t model = 0; model < store.manifest.models.size(); ++model) {
    const store::StoredModel& stored = store.manifest.models[model];
    for (const std::string& group : stored.groups) {
      store.groups.push_back(
          store.OpenGroup(model, RecoverIndex(store, store::GroupName(stored, group))));
    }
  }
  store.CatchUpWithCodedGroups();
  return store;
}

std::vector<fs::path> ListSpareManifests(const fs::path& drive) {
  std::vector<fs::path> spares;
  for (const fs::path& entry : store::ListEntries(drive)) {
    if (entry.filename().string().starts_with("deltafin-")) {
      spares.push_back(entry / store::kSpareManifestName);
    }
  }
  return spares;
}

bool HasStoreRemains(const fs::path& folder) {
  std::error_code error;
  return IsStore(folder) || fs::exists(store::IndexPath(folder, "main.files"), error);
}

store::Store RecoverStore(const fs::path& folder) {
  std::deque<fs::path> untried = {folder / store::kManifestName,
                                  folder / store::kSpareManifestName};
  std::ranges::copy(ListSpareManifests(folder), std::back_inserter(untried));
  const std::optional<std::string> id = ElectStoreId(folder);
  std::set<fs::path> tried;
  std::optional<store::Store> best;
  std::string first_failure;
  for (; !untried.empty(); untried.pop_front()) {
    const fs::path path = untried.front();
    if (!tried.insert(path).second) continue;
    try {
      store::Manifest manifest = store::ReadManifest(path, folder);
      store::FindDrives(manifest);
      for (const store::StoreDrive& drive : manifest.drives) {
        std::ranges::copy(ListSpareManifests(drive.folder), std::back_inserter(untried));
      }
      if (manifest.id != id) Fail(ErrorKind::kCorrupt, "{} is another store's", path.string());
      if (best && RankManifest(manifest) >= RankManifest(best->manifest)) continue;
      best = RecoverWith(std::move(manifest));
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (best) return std::move(*best);
  Fail(ErrorKind::kCorrupt,
       "{}; connect all of the store's drives, copy {} from the deltafin-* folder of one into {}, "
       "and {}",
       first_failure, store::kSpareManifestName, folder.string(), store::SuggestRepair(folder));
}

}  // namespace deltafin::install
