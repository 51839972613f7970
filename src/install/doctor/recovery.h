#pragma once

#include <filesystem>
#include <vector>

#include "store/store.h"

namespace deltafin::install {

// Whether the folder is a store, or what is left of one.
bool HasStoreRemains(const std::filesystem::path& folder);

// Opens a store from the newest sound copies of its manifest and indexes, and writes nothing.
// Throws if one of them has no sound copy.
store::Store RecoverStore(const std::filesystem::path& folder);
// RecoverStore for one given manifest, whose drives have been found.
store::Store RecoverWith(store::Manifest manifest);

// The spare manifests of all stores that use the folder as a drive.
std::vector<std::filesystem::path> ListSpareManifests(const std::filesystem::path& drive);

}  // namespace deltafin::install
