#pragma once

#include "cli/self_report/finding.h"

namespace deltafin::cli {

// The operating system, the processor and the memory. It starts no GPU driver.
Finding DescribeSystem();

}  // namespace deltafin::cli
