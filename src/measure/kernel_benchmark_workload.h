#pragma once

#include <cstddef>
#include <span>

#include "compute/backend.h"

namespace deltafin {

// Random weights of K3's shapes in any back end's memory, and the calls that multiply by them.
// There is over 1 GB of each encoding, so a sweep finds nothing in a cache.
class KernelWorkload {
 public:
  static constexpr size_t kWidestRow = 12288;

  // The back end must outlive the workload.
  KernelWorkload(Backend& backend, size_t most_rows);

  // Multiplies `rows` rows by every weight of that encoding, and waits for the result. BF16 is one
  // layer's spine through MatMul, and MXFP4 is several layers' chosen experts through RunExperts.
  void Sweep(Encoding encoding, size_t rows);

  size_t weight_count(Encoding encoding) const;
  size_t stored_bytes(Encoding encoding) const;

  // In the back end's memory.
  std::span<const std::byte> spine_memory() const { return {spine_.data(), spine_.size()}; }

 private:
  void SweepSpine(size_t rows);
  void SweepExperts(size_t rows);

  Backend& backend_;
  size_t misalignment_;
  Buffer spine_;
  Buffer experts_;
  Buffer inputs_;
  Buffer outputs_;
};

}  // namespace deltafin
