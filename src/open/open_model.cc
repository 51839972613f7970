#include "open/open_model.h"

#include <algorithm>

#include "format/checkpoint/checkpoint.h"
#include "io/watchdog/watchdog.h"
#include "store/drives/drives.h"
#include "store/store.h"

namespace deltafin {

namespace fs = std::filesystem;

bool IsStore(const fs::path& model) {
  const io::BlockingCall call("examine", model);
  std::error_code error;
  return fs::exists(model / store::kManifestName, error) ||
         fs::exists(model / store::kSpareManifestName, error);
}

Catalog OpenModel(const fs::path& model) {
  if (!IsStore(model)) return OpenCheckpoint(model);
  store::Store store = store::Store::Open(model);
  const size_t main_model = store.main_model();
  return store::MakeCatalog(std::move(store), main_model);
}

fs::path FindModelFiles(const fs::path& model) {
  if (!IsStore(model)) return model;
  const store::Manifest manifest = store::ReadStoreManifest(model);
  return store::FindCopies(
      model, *std::ranges::find(manifest.models, store::kMainModel, &store::StoredModel::name));
}

ModelFamily ReadFamily(const fs::path& model) {
  const fs::path files = FindModelFiles(model);
  RequireCheckpointFolder(files);
  return LoadConfig(files).family;
}

std::optional<ModelFamily> ReadFamilyIfSound(const fs::path& model) try {
  return ReadFamily(model);
} catch (const Error&) {
  return std::nullopt;
}

std::vector<io::DriveChoice> ListStoreDrives(const fs::path& store) {
  store::Manifest manifest = store::ReadStoreManifest(store);
  store::FindDrives(manifest);
  std::vector<io::DriveChoice> drives;
  drives.reserve(manifest.drives.size());
  for (const store::StoreDrive& drive : manifest.drives)
    drives.push_back({drive.folder, drive.gb_s});
  return drives;
}

}  // namespace deltafin
