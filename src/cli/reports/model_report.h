#pragma once

// What `benchmark model` prints.

#include <string>

#include "measure/model_benchmark.h"

namespace deltafin {

// `command` is the line that would repeat the benchmark.
std::string FormatAsRecord(const ModelReport& report, const std::string& command);
std::string FormatAsTables(const ModelReport& report);

}  // namespace deltafin
