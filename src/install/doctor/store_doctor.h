#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/doctor/problem.h"
#include "install/store_contents.h"
#include "store/layout/manifest.h"

namespace deltafin::install {

struct StoreReport {
  store::Manifest manifest;
  StoreContents contents;
  uint64_t checked_bytes = 0;
  std::vector<Problem> problems;
};

struct DoctorOptions {
  std::filesystem::path store;
  std::vector<std::filesystem::path> from;
  bool repair = false;
  WorkerOptions workers;
};

// Reads all metadata and every copy of every stripe, and hashes every file that is whole. A store
// that lacks digests gains them, and an unchecked import is checked if the hub answers. Repairs are
// made in place, so they need no room, and processes that are reading the store may go on. Throws
// if the store cannot be opened at all.
StoreReport ExamineStore(const DoctorOptions& options);

}  // namespace deltafin::install
