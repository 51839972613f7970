#pragma once

// What `benchmark model` prints.

#include <string>

#include "measure/model/model_benchmark.h"

namespace deltafin::cli {

// `command` is the line that would repeat the benchmark.
std::string FormatAsRecord(const measure::ModelReport& report, const std::string& command);
std::string FormatAsTables(const measure::ModelReport& report);

}  // namespace deltafin::cli
