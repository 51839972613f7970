#pragma once

// The parts of `deltafin report` that run in a measuring child.

#include <filesystem>

#include "cli/commands/commands.h"

namespace deltafin::cli {

// The request's `part` is gpus, self_test, kernels, reads or run, and its `device` is as --device
// takes it. Each result has a Finding's `text` and `json`, and `doing` if it is not the last. A
// part that finds a fault sends what it has, and then fails.
[[noreturn]] void ServeReportPart(const ReportArgs& args, const std::filesystem::path& folder,
                                  int parent_socket);

}  // namespace deltafin::cli
