#pragma once

#include <algorithm>

#include "base/sizes.h"
#include "tensor/views.h"

namespace deltafin {

// Lays activations out in one buffer. Given no buffer, it only counts their size.
class Arena {
 public:
  explicit Arena(float* memory) : memory_(memory) {}

  Rows Take(size_t count, size_t width) {
    const Rows rows = {memory_ != nullptr ? memory_ + used_ : nullptr, count, width,
                       RoundUp(width, kWidthStep)};
    used_ += count * rows.stride;
    peak_ = std::max(peak_, used_);
    return rows;
  }

  size_t used() const { return used_; }
  void RewindTo(size_t used) { used_ = used; }
  size_t peak_bytes() const { return peak_ * sizeof(float); }

 private:
  float* memory_;
  size_t used_ = 0;
  size_t peak_ = 0;
};

}  // namespace deltafin
