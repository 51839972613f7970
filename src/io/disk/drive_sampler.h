#pragma once

#include <vector>

#include "base/random.h"
#include "io/disk/disk.h"
#include "io/disk/read_plan.h"

namespace deltafin::io {

// Picks random ranges of a drive's files, for measuring its read rate.
class DriveSampler {
 public:
  // Throws kNotFound if the drive has no file of a block or more.
  DriveSampler(const FileTable& table, size_t drive);

  // Gives reads that fill `bytes`, a multiple of blocks, of a buffer from `buffer_offset` on. They
  // are as equal as blocks allow and no larger than a store's stripes, unless the files are too
  // small for that.
  std::vector<BlockRead> Pick(size_t bytes, size_t buffer_offset);

  // The total size of the files that are sampled.
  uint64_t bytes() const { return sources_.back().blocks_so_far * kBlockBytes; }

 private:
  struct Source {
    size_t file = 0;
    uint64_t blocks = 0;
    uint64_t blocks_so_far = 0;  // The running total, this file included.
  };

  std::vector<Source> sources_;
  RandomStream random_;
};

}  // namespace deltafin::io
