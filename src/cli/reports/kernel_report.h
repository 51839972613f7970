#pragma once

// The JSON of `benchmark kernels`.

#include "api/json.h"
#include "measure/kernels/device_benchmark.h"
#include "measure/kernels/kernel_benchmark.h"

namespace deltafin::cli {

api::Json ToJson(const measure::KernelReport& report);
api::Json ToJson(const measure::DeviceSpeeds& speeds);

}  // namespace deltafin::cli
