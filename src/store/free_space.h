#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "store/layout/group_index.h"

namespace deltafin::store {

// Allocates the blocks of a group's data files that no item uses.
class FreeSpace {
 public:
  explicit FreeSpace(const GroupIndex& index);

  // Allocates from the first gap that is large enough, or else at the file's end. Gives the offset.
  uint64_t Take(size_t file, size_t bytes);
  bool IsFree(const io::FilePosition& place, size_t bytes) const;

 private:
  struct Run {
    uint64_t first = 0;
    uint64_t end = 0;
  };

  std::vector<std::vector<Run>> gaps_;  // Each file's gaps, in order. The last has no end.
};

}  // namespace deltafin::store
