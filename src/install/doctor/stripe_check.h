#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/source.h"
#include "store/store.h"

namespace deltafin::install {

// The stripes of one data file that could not be read, or had other bytes.
struct FileDamage {
  size_t stripes = 0;
  uint64_t first_offset = UINT64_MAX;
  std::string obstacle;  // Why some cannot be repaired, if so.
};

// Reads each copy of each stripe from its drive, and returns the damage for each of the group's
// files. With `repair` it rewrites bad copies, from a good one or else from the source.
std::vector<FileDamage> CheckStripes(const store::Store& store, const store::Group& group,
                                     Source& source, bool repair, WorkerPool& workers,
                                     ByteProgress& progress);

}  // namespace deltafin::install
