#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "store/layout/item.h"

namespace deltafin::store {

// Cuts payloads into stripes, and places them in one data file on each drive. Every payload is
// shared as exactly as blocks allow, and the rounding error is carried over to the next.
class Striper {
 public:
  // The fraction `copies` of each payload goes to every drive, and the rest is split by `shares`.
  Striper(std::vector<double> shares, double copies);

  // The stripes have no checksums yet.
  std::vector<Stripe> Place(size_t payload_bytes, size_t largest_stripe_bytes);
  uint64_t file_bytes(size_t drive) const { return ends_[drive]; }

 private:
  std::vector<size_t> ShareBlocks(size_t blocks);
  io::FilePosition Take(size_t drive, size_t bytes);

  std::vector<double> shares_;
  double copies_;
  std::vector<double> owed_blocks_;
  double owed_copied_blocks_ = 0;
  std::vector<uint64_t> ends_;
  size_t next_first_copy_ = 0;
};

}  // namespace deltafin::store
