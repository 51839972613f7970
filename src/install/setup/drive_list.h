#pragma once

#include "format/store/store.h"
#include "install/setup_options.h"

namespace deltafin {

// Whether any index names the drive.
bool HoldsData(const Store& store, const StoreDrive& drive);

// The store's manifest with the chosen copies, the chosen drives and the added ones, in their
// order, and then those that must be retired. With no choice it keeps its drives, and a new store
// with none has its own folder. Drives are matched by the ids that they carry, and new ones are
// marked as missing. Rates that are neither stated nor recorded are measured. The shares are as
// they were.
Manifest ChooseDrives(const Store& store, const SetupOptions& options);

}  // namespace deltafin
