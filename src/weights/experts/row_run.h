#pragma once

#include <cstddef>
#include <cstdint>

namespace deltafin {

// Consecutive rows of a pass that belong to one sequence.
struct RowRun {
  uint64_t sequence = 0;
  size_t first_position = 0;
  size_t rows = 0;
};

}  // namespace deltafin
