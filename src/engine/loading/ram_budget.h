#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "engine/options.h"

namespace deltafin {

class MemoryPool;

// The most RAM that the process could have without paging.
size_t AttainableRamBytes();
// The RAM budget when --ram is not given.
size_t DefaultRamBytes();

// The RAM budget of a run. A device may yet cap it.
class RamBudget {
 public:
  explicit RamBudget(const EngineOptions& options);

  size_t bytes() const { return bytes_; }
  // Gives one notice if the run has less than --ram asks for, or if other programs have the GPU's
  // memory. `ram` is the pool, if there is one.
  void NoticeIfLowered(const MemoryPool* ram) const;

 private:
  std::optional<size_t> asked_bytes_;
  size_t attainable_bytes_;
  size_t bytes_;
  bool shares_gpu_;
};

}  // namespace deltafin
