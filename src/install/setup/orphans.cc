#include "install/setup/orphans.h"

#include <fmt/format.h>

#include <map>

#include "base/console.h"
#include "base/fail.h"
#include "install/doctor/recovery.h"
#include "install/source_digests.h"
#include "store/drives/drives.h"
#include "store/drives/ownership.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

uint64_t SumGenerations(const store::Store& store) {
  uint64_t sum = 0;
  for (const store::Group& group : store.groups) sum += group.index.header().generation;
  return sum;
}

std::optional<store::Store> OpenOrphan(const fs::path& spare, const fs::path& folder,
                                       const std::vector<fs::path>& drives) {
  try {
    store::Manifest manifest = store::ReadManifest(spare, folder);
    if (manifest.home && store::FindOriginal(manifest, *manifest.home)) return std::nullopt;
    for (store::StoreDrive& drive : manifest.drives) {
      for (const fs::path& chosen : drives) {
        if (store::IsDriveAt(manifest, drive, chosen)) drive.folder = chosen;
      }
    }
    store::FindDrives(manifest);
    // Version 0.1 recorded no home, so only the drives can tell that its folder is still there.
    if (std::ranges::count(manifest.drives, store::Ownership::kBorrowed,
                           &store::StoreDrive::ownership) > 0 &&
        !manifest.home) {
      return std::nullopt;
    }
    return RecoverWith(std::move(manifest));
  } catch (const Error&) {
    return std::nullopt;  // That store was never written far enough to hold weights.
  }
}

// Throws kUsage unless the orphan holds the model that setup is asked for.
void RequireWanted(store::Store& store, const SetupOptions& options) {
  const store::Manifest& manifest = store.manifest;
  store::StoredModel& model = store.manifest.models[store.main_model()];
  const bool had_this_folder = manifest.home && manifest.home->folder == store.folder;
  options.RequireFitForStored(model);
  if (options.share ? options.share->ToString() != manifest.share.ToString()
                    : !manifest.share.is_whole() && !had_this_folder) {
    Fail(ErrorKind::kUsage, "it holds share {}", manifest.share.ToString());
  }
  if (!options.imports.empty()) {
    const auto was_imported = [&](const fs::path& folder) {
      return model.imported && std::ranges::count(model.imported->folders, folder) > 0;
    };
    if (std::ranges::none_of(options.imports, was_imported))
      Fail(ErrorKind::kUsage, "it was not imported from these folders");
    return;
  }
  if (options.from) {
    ChangeSource(model, *options.from);
    if (options.dry_run || model.is_filled_by_item()) return;
    Source source(model, store.folder);
    WorkerPool workers(options.workers);
    return SourceDigests(store, source, true).RequireSameSource(workers);
  }
  if (had_this_folder || (model.hub && model.hub->repository == options.ChooseRepository().name))
    return;
  Fail(ErrorKind::kUsage, "it is made from {}; give that to setup, to use it again",
       model.hub ? model.hub->repository
                 : "--from " + (model.imported && !model.imported->folders.empty()
                                    ? model.imported->folders[0]
                                    : model.source)
                                   .string());
}

}  // namespace

std::optional<store::Store> FindOrphan(const fs::path& folder, const SetupOptions& options) {
  std::vector<fs::path> drives = {folder};
  for (const auto* choices : {&options.drives, &options.added_drives}) {
    for (const io::DriveChoice& choice : *choices)
      drives.push_back(store::ResolveFolder(choice.folder));
  }
  // A drive that has left a store may still have older spares.
  std::map<std::string, store::Store> newest;
  for (const fs::path& drive : drives) {
    for (const fs::path& spare : ListSpareManifests(drive)) {
      std::optional<store::Store> store = OpenOrphan(spare, folder, drives);
      if (!store) continue;
      store::Store& known = newest[store->manifest.id];
      if (SumGenerations(*store) > SumGenerations(known)) known = std::move(*store);
    }
  }
  for (auto& [id, store] : newest) {
    if (store.groups.empty()) continue;
    try {
      RequireWanted(store, options);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUsage) throw;
      if (!store.manifest.home) continue;  // Version 0.1 does not say where its folder is.
      Notice(
          fmt::format("the folders deltafin-{}-* on these drives are of a store that is gone "
                      "from {}, and are left alone: {}",
                      id, store.manifest.home->folder.string(), error.what()));
      continue;
    }
    Notice(
        "the drives hold this model already, from a store whose folder cannot be found, so that "
        "is adopted");
    return std::move(store);
  }
  return std::nullopt;
}

}  // namespace deltafin::install
