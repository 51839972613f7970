#pragma once

// A drive carries its id in the name of its data folder, so it is known wherever it is mounted.

#include <filesystem>
#include <vector>

#include "store/layout/manifest.h"

namespace deltafin::store {

std::filesystem::path DataFolder(const Manifest& manifest, const StoreDrive& drive);

bool IsDriveAt(const Manifest& manifest, const StoreDrive& drive,
               const std::filesystem::path& folder);

// Sets each drive's folder to where it is now, and its standing, or marks it as missing. It looks
// in the folders of all the store's drives, and then on the volumes beside those and on all that
// are mounted. A copy of a store first looks for drives that were copied with it.
void FindDrives(Manifest& manifest);
size_t CountMissingDrives(const Manifest& manifest);

// Only the first thousand entries, in case it is a folder of millions.
std::vector<std::filesystem::path> ListFoldersIn(const std::filesystem::path& parent);

}  // namespace deltafin::store
