#pragma once

// A drive carries its id in the name of its data folder, so it is known wherever it is mounted.

#include <filesystem>

#include "format/store/manifest.h"

namespace deltafin {

std::filesystem::path DataFolder(const Manifest& manifest, const StoreDrive& drive);

bool IsDriveAt(const Manifest& manifest, const StoreDrive& drive,
               const std::filesystem::path& folder);

// Sets each drive's folder to where it is now, or marks it as missing. It looks in the folders of
// all the store's drives, and then on the volumes beside those and on all that are mounted.
void FindDrives(Manifest& manifest);
size_t CountMissingDrives(const Manifest& manifest);

}  // namespace deltafin
