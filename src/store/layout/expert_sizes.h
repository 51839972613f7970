#pragma once

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "format/catalog.h"
#include "store/layout/item.h"

namespace deltafin::store {

// Finds the buffer sizes that a store's experts need, from their records.
class ExpertSizes {
 public:
  explicit ExpertSizes(WeightLayout plain) : plain_(std::move(plain)) {}

  // The expert may be absent.
  void Add(size_t group, const Item& expert);

  // The layout, with no reads, of the smallest buffer that fits 99.5% of the experts. If too few
  // sizes are known to judge the others by, it is the plain form's.
  StoredWeights Usual() const;
  // The buffer size that fits any of them, also one that has yet to be fetched.
  size_t LargestBytes() const;

 private:
  struct Counts {
    size_t known = 0;
    size_t unknown = 0;
  };

  WeightLayout plain_;
  std::vector<size_t> coded_bytes_;  // SIZE_MAX for an expert in another form.
  std::map<size_t, Counts> groups_;
  bool has_absent_ = false;
};

}  // namespace deltafin::store
