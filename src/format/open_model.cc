#include "format/open_model.h"

#include "format/checkpoint.h"

namespace deltafin {

bool IsStore(const std::filesystem::path& model) {
  return std::filesystem::exists(model / "store.json");
}

Catalog OpenModel(const std::filesystem::path& model) { return OpenCheckpoint(model); }

std::filesystem::path FindModelFiles(const std::filesystem::path& model) { return model; }

std::vector<DriveChoice> ListStoreDrives(const std::filesystem::path& /*store*/) { return {}; }

}  // namespace deltafin
