#pragma once

#include <cstddef>
#include <string>

#include "compute/gpu/metal/adapter.h"

namespace deltafin::metal {

// A claim on the memory that may be resident on the GPU. Making more than Metal's recommended
// working set resident can crash macOS, so the claims of all of a user's Deltafin processes stay
// within 95% of it together. A claim ends with its process, however that ends.
class WorkingSetClaim {
 public:
  explicit WorkingSetClaim(const Adapter& adapter);
  WorkingSetClaim(const WorkingSetClaim&) = delete;
  WorkingSetClaim& operator=(const WorkingSetClaim&) = delete;
  ~WorkingSetClaim();

  // The most that it can grow to, if there is no other claim.
  size_t most_bytes() const;
  // Grows as near to `bytes` as other claims allow, and returns its size, which may be more.
  size_t GrowTo(size_t bytes);
  // Why `granted_bytes` is the most, in words that follow "because".
  std::string Explain(size_t granted_bytes) const;

 private:
  size_t working_set_bytes_;
  size_t units_ = 0;
};

}  // namespace deltafin::metal
