#pragma once

#include <string>

#include "engine/loading/plan.h"

namespace deltafin::cli {

// Both end with a line break. docs/plan.md describes them.
std::string FormatAsJson(const PlanRequest& request, const Plan& plan);
std::string FormatAsText(const PlanRequest& request, const Plan& plan);
// The last part of the text.
std::string DescribeSpeed(const Plan& plan);

}  // namespace deltafin::cli
