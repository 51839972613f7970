#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/doctor/problem.h"

namespace deltafin::install {

struct CheckpointReport {
  uint64_t checked_bytes = 0;
  size_t unchecked_shards = 0;  // Shards whose digest is not known.
  std::vector<Problem> problems;
};

// Hashes every file whose digest is known. Throws like ReadCheckpoint.
CheckpointReport ExamineCheckpoint(const std::filesystem::path& folder,
                                   const WorkerOptions& options);

}  // namespace deltafin::install
