#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/crew.h"
#include "format/store/manifest.h"
#include "install/census.h"
#include "install/problem.h"

namespace deltafin {

struct StoreReport {
  Manifest manifest;
  Census census;
  uint64_t checked_bytes = 0;
  std::vector<Problem> problems;
};

struct DoctorOptions {
  std::filesystem::path store;
  std::optional<std::filesystem::path> from;
  bool repair = false;
  CrewOptions crew;
};

// Reads every record and every copy of every stripe, and hashes every file that is whole. A store
// that lacks digests gains them. Repairs are made in place, so they need no room, and processes
// that are reading the store may go on. Throws if it cannot be opened at all.
StoreReport ExamineStore(const DoctorOptions& options);

}  // namespace deltafin
