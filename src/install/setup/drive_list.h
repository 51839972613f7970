#pragma once

#include "install/setup/setup_options.h"
#include "store/store.h"

namespace deltafin::install {

// Whether any index names the drive.
bool HoldsData(const store::Store& store, const store::StoreDrive& drive);

// The store's manifest with the chosen copies, the chosen drives and the added ones, in their
// order, and then those that must be retired. With no choice it keeps its drives, and a new store
// with none has its own folder. Drives are matched by the ids that they carry, and new ones are
// marked as missing. Rates that are neither stated nor recorded are measured. The shares are as
// they were.
store::Manifest ChooseDrives(const store::Store& store, const SetupOptions& options);
// Data that may be another store's too is never moved or recoded. If `next` would do that, the
// drive retires, and a new one in the same folder gets a copy.
void LeaveUnprovenDrives(const store::Manifest& before, store::Manifest& next);

}  // namespace deltafin::install
