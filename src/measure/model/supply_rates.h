#pragma once

#include "compute/devices.h"
#include "format/catalog.h"

namespace deltafin::measure {

// How fast this machine can bring weights to the arithmetic, with nothing else to do.
struct SupplyRates {
  double unpaced_gb_s = 0;  // Experts: read, checked, expanded and, for a GPU, uploaded.
  double upload_gb_s = 0;   // From memory. 0 without a GPU.
};

// Takes about a second, and 1 GB. The device `auto` means the GPU that it would try, if any.
SupplyRates MeasureSupplyRates(const Catalog& catalog, const Device& device);

}  // namespace deltafin::measure
