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
  // Places the payload that PackItem gave for an item. A coded expert and its signs are each shared
  // by themselves, since a pass reads only the first.
  std::vector<Stripe> PlaceItem(const Item& item, size_t payload_bytes);
  uint64_t file_bytes(size_t drive) const { return ends_[drive]; }

 private:
  // What one payload leaves to the next.
  struct Carry {
    std::vector<double> owed_blocks;
    double owed_copied_blocks = 0;
    size_t next_first_copy = 0;
  };

  std::vector<Stripe> PlaceWith(Carry& carry, size_t payload_bytes, size_t largest_stripe_bytes);
  std::vector<size_t> ShareBlocks(std::vector<double>& owed_blocks, size_t blocks) const;
  io::FilePosition Take(size_t drive, size_t bytes);

  std::vector<double> shares_;
  double copies_;
  Carry carry_;
  Carry signs_carry_;
  std::vector<uint64_t> ends_;
};

}  // namespace deltafin::store
