#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "store/layout/group_index.h"

namespace deltafin::store {

// The blocks of a group's data files that no item has.
class FreeSpace {
 public:
  explicit FreeSpace(const GroupIndex& index);

  // The offset of the first gap that is large enough, or else of the file's end.
  uint64_t Take(size_t file, size_t bytes);
  bool IsFree(const io::FilePosition& place, size_t bytes) const;

 private:
  struct Run {
    uint64_t first = 0;
    uint64_t end = 0;
  };

  std::vector<std::vector<Run>> gaps_;  // For each file, in order. The last has no end.
};

}  // namespace deltafin::store
