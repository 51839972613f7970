#include "format/open_model.h"

#include <algorithm>

#include "format/checkpoint.h"
#include "format/store/drives.h"
#include "format/store/store.h"
#include "io/watchdog.h"

namespace deltafin {

namespace fs = std::filesystem;

bool IsStore(const fs::path& model) {
  const BlockingCall call("examine", model);
  std::error_code error;
  return fs::exists(model / kManifestName, error) || fs::exists(model / kSpareManifestName, error);
}

Catalog OpenModel(const fs::path& model) {
  if (!IsStore(model)) return OpenCheckpoint(model);
  Store store = Store::Open(model);
  const size_t main_model = store.main_model();
  return MakeCatalog(std::move(store), main_model);
}

fs::path FindModelFiles(const fs::path& model) {
  if (!IsStore(model)) return model;
  const Manifest manifest = ReadStoreManifest(model);
  return FindCopies(model, *std::ranges::find(manifest.models, kMainModel, &StoredModel::name));
}

std::vector<DriveChoice> ListStoreDrives(const fs::path& store) {
  Manifest manifest = ReadStoreManifest(store);
  FindDrives(manifest);
  std::vector<DriveChoice> drives;
  drives.reserve(manifest.drives.size());
  for (const StoreDrive& drive : manifest.drives) drives.push_back({drive.folder, drive.gb_s});
  return drives;
}

}  // namespace deltafin
