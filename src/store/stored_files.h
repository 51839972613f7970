#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "store/store.h"

namespace deltafin::store {

// Reads the unpacked parts of a model's original files from a store, checking each stripe.
class StoredFiles {
 public:
  // `store` has a manifest, and need have no groups. Throws if that model's index cannot be read.
  StoredFiles(Store store, size_t model);

  // Throws for bytes that the store lacks, or of which it has no good copy.
  void Read(size_t file, uint64_t offset, std::span<std::byte> into);

 private:
  // Some of a file's bytes, within one stripe.
  struct Run {
    size_t stripe = 0;
    size_t within = 0;
    size_t bytes = 0;
  };

  void AddRuns(const Item& item);

  Store store_;
  Group group_;
  std::vector<Stripe> stripes_;
  std::map<std::pair<size_t, uint64_t>, Run> runs_;  // By file and offset.
  std::optional<size_t> held_stripe_;
  std::vector<std::byte> held_;
};

}  // namespace deltafin::store
