#pragma once

#include "compute/devices.h"
#include "format/catalog.h"

namespace deltafin::measure {

// How fast this machine can bring weights to the arithmetic, with nothing else to do.
struct SupplyRates {
  double unpaced_gb_s = 0;  // Experts: read, checked, expanded and, for a GPU, uploaded.
  double upload_gb_s = 0;   // From memory. 0 without a GPU.
};

// `auto` takes the first GPU if there is one. It takes about a second, and 1 GB.
SupplyRates MeasureSupplyRates(const Catalog& catalog, Device device);

}  // namespace deltafin::measure
