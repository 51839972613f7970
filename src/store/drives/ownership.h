#pragma once

// Decides who owns a drive, given that the store's folder or the drive may have been copied. The
// spare manifest on each drive names its home: the store folder that last claimed it.

#include <filesystem>
#include <optional>

#include "store/layout/manifest.h"

namespace deltafin::store {

// Whether the store's folder may be a copy of the manifest's home. A renamed folder is no copy.
bool MayBeCopy(const Manifest& manifest);
// The folder that `home` names, if that is another folder and still holds this store.
std::optional<std::filesystem::path> FindOriginal(const Manifest& manifest, const StoreHome& home);

// Sets the ownership, inode and presence of a drive whose data folder is in `drive.folder`.
void DetermineOwnership(const Manifest& manifest, StoreDrive& drive);
// Whether the store's folder was copied to another path without this drive, and has not been set up
// with it since.
bool WasLeftBehind(const Manifest& manifest, const StoreDrive& drive);
// Makes the store's folder the home of all its writable, non-retiring drives, once the manifest is
// saved. If any drive is unproven, the home stays as it is.
void ClaimDrives(Manifest& manifest);

}  // namespace deltafin::store
