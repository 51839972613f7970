#include "cli/files/setup_target.h"

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "base/fail.h"
#include "base/strings.h"
#include "cli/files/model_path.h"
#include "install/import/folders.h"
#include "install/import/import_inventory.h"
#include "install/store_contents.h"
#include "open/foreign_install.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

// Nothing if the options leave the model open.
std::optional<bool> AsksForK31(const install::SetupOptions& options) {
  if (options.repository) {
    return hub::IsSameRepository(options.repository->name, hub::kK31Repository);
  }
  for (const fs::path& source : options.ListSources()) {
    for (const fs::path& configs : {source, source / "k3-meta"}) {
      if (const auto family = ReadFamilyIfSound(configs)) return family == ModelFamily::kK31;
    }
  }
  return std::nullopt;
}

bool WasImportedFrom(const std::optional<fs::path>& store, std::span<const fs::path> sources) try {
  if (!store || !IsStore(*store)) return false;
  const std::vector<fs::path> folders = install::SortImportSources(sources, true).folders;
  for (const store::StoredModel& model : store::ReadStoreManifest(*store).models) {
    if (model.imported &&
        std::ranges::find_first_of(folders, model.imported->folders) != folders.end())
      return true;
  }
  return false;
} catch (const Error&) {
  return false;  // Setup then says what is wrong.
}

// Experts do not say whose they are. The hub can tell, and so can the store that --move has filled.
bool HoldsExpertsOfK31(install::SetupOptions options) {
  const std::vector<fs::path> sources = options.ListSources();
  if (WasImportedFrom(LocateUserStore(ModelFamily::kK31), sources)) return true;
  if (WasImportedFrom(LocateUserStore(ModelFamily::kK3), sources) ||
      std::ranges::none_of(sources, install::LeadsToImport)) {
    return false;
  }
  install::SortedSources sorted = install::SortImportSources(sources, false);
  if (sorted.checkpoint || install::FindUpstreamRoot(sorted.folders)) return false;
  options.from.reset();
  options.imports = std::move(sorted.folders);
  const auto origin =
      install::TakeImportInventory(std::make_shared<hub::HubClient>(), options).model.hub;
  return origin && origin->repository == hub::kK31Repository;
}

// Whether the options resume or change the store, rather than describe a new one.
bool GoesOnWith(const fs::path& folder, const install::SetupOptions& options) try {
  if (!options.added_drives.empty()) return true;
  if (options.drives.empty() && (options.copies || options.experts || options.cap_bytes ||
                                 options.take_over || !options.companions.empty())) {
    return true;
  }
  const store::Store store = store::Store::Open(folder);
  return (store.manifest.is_streamed && options.stream == false) ||
         store.manifest.models[store.main_model()].is_unchecked() ||
         install::CountContents(store).is_unfinished();
} catch (const Error&) {
  return true;  // Setup then says what is wrong with the store.
}

// Whether --drive keeps some of the store's drives, and adds or drops others.
bool SeemsToChangeDrives(const fs::path& folder, const install::SetupOptions& options) {
  const std::vector<store::StoreDrive> own = store::ReadStoreManifest(folder).drives;
  const size_t kept = std::ranges::count_if(options.drives, [&](const io::DriveChoice& drive) {
    return std::ranges::count(own, store::ResolveFolder(drive.folder), &store::StoreDrive::folder) >
           0;
  });
  return kept > 0 && kept < std::max(own.size(), options.drives.size());
}

// K3 is the default, but a command that is meant for the only store must not begin a download.
bool MeansK31(const install::SetupOptions& options) {
  if (const std::optional<bool> asked = AsksForK31(options)) return *asked;
  const std::optional<fs::path> k31 = LocateUserStore(ModelFamily::kK31);
  if (options.from) return HoldsExpertsOfK31(options);
  if (k31 == LocateUserStore(ModelFamily::kK3)) return false;
  if (!k31 || k31 != LocateDefaultModel()) return false;
  const bool goes_on = GoesOnWith(*k31, options);
  if (!goes_on && (isatty(STDIN_FILENO) != 0 || SeemsToChangeDrives(*k31, options))) {
    Fail(ErrorKind::kUsage,
         "your only store is of K3.1; give --model {} to change that one, or name {} to install K3 "
         "beside it",
         kK31Name, hub::kK3Repository);
  }
  Notice(goes_on ? fmt::format("this goes on with your store of K3.1; to install K3, name {}",
                               hub::kK3Repository)
                 : fmt::format("this installs K3; to change your store of K3.1, give --model {}",
                               kK31Name));
  return goes_on;
}

}  // namespace

void ChooseSetupTarget(const std::optional<std::string>& flag, install::SetupOptions& options) {
  const bool imports = std::ranges::any_of(options.ListSources(), install::LeadsToImport);
  if (flag || (ReadRootVariable() && !(imports && IsRootVariableForeign()))) {
    options.store = FindStore(flag);
  } else {
    options.store = FindUserStore(MeansK31(options) ? ModelFamily::kK31 : ModelFamily::kK3);
  }
  if (!options.from && !IsStore(options.store) && IsInForeignInstall()) {
    Notice("the current folder has another engine's weights; `--from .` imports them");
  }
  if (options.store != LocateUserStore(ModelFamily::kK31) || IsStore(options.store)) return;
  if (AsksForK31(options) == false && flag == kK31Name) {
    Fail(ErrorKind::kUsage,
         "--model {} is your store of K3.1, and this is another model; leave the flag out, or give "
         "it a folder",
         kK31Name);
  }
  if (!options.from && !options.repository) {
    options.repository = hub::RepositoryChoice{std::string(hub::kK31Repository)};
  }
}

std::string SuggestRunning(const fs::path& store) {
  const auto is_store = [&](const std::optional<fs::path>& folder) {
    return folder && store::ResolveFolder(*folder) == store;
  };
  const bool has_name =
      is_store(LocateUserStore(ModelFamily::kK31)) && is_store(LocateModel(std::string(kK31Name)));
  std::string text = fmt::format("to try it, {} with a --prompt",
                                 SuggestCommand("run", has_name ? fs::path(kK31Name) : store));
  if (IsRootVariableForeign()) {
    text += fmt::format(
        ".\nDELTAFIN_ROOT still leads to the other engine's folder, so give --model each time, or "
        "run `export DELTAFIN_ROOT={}`",
        QuoteForShell(store.string()));
  }
  return text;
}

}  // namespace deltafin::cli
