#pragma once

#include <span>

#include "format/store/store.h"
#include "io/drive_choice.h"

namespace deltafin {

// Whether any index names the drive.
bool HoldsData(const Store& store, const StoreDrive& drive);

// The store's manifest with the chosen drives, in their order, and then those that must be retired.
// With no choice it keeps its drives, and a new store has its own folder. Drives are matched by the
// ids that they carry, and rates that are neither stated nor recorded are measured. The shares are
// as they were.
Manifest ChooseDrives(const Store& store, std::span<const DriveChoice> choices);

}  // namespace deltafin
