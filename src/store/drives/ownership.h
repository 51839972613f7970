#pragma once

// Whose a drive is, when the store's folder or the drive itself may have been copied. The spare
// manifest on each drive names the folder that last claimed it.

#include <filesystem>
#include <optional>

#include "store/layout/manifest.h"

namespace deltafin::store {

// Whether the store's folder is not the one that the manifest was written for, even if moved.
bool MayBeCopy(const Manifest& manifest);
// Another folder that holds this store, and is the one that `home` names.
std::optional<std::filesystem::path> FindOriginal(const Manifest& manifest, const StoreHome& home);

// For a drive whose data folder is in `drive.folder`: sets all that FindDrives does.
void JudgeDrive(const Manifest& manifest, StoreDrive& drive);
// Whether the store's folder was copied to another path without this drive, and has not been set up
// with it since.
bool WasLeftBehind(const Manifest& manifest, const StoreDrive& drive);
// Makes the store's folder the home of all its writable drives that stay, once the manifest is
// saved. With an unproven drive the home stays as it is.
void ClaimDrives(Manifest& manifest);

}  // namespace deltafin::store
