#pragma once

// Which bytes a model runs on, and how well that is known.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/file_stamp.h"

namespace deltafin {

struct Store;

struct Provenance {
  // Models with one fingerprint have the same weights and configs. The reverse holds only where
  // the weights' digests are at hand.
  uint64_t fingerprint = 0;
  // A digest has covered every byte: the hub's, or for a store, its checkpoint's.
  bool is_verified = false;
  std::string caution;  // For a run to print, if some bytes are unchecked.
  FileWatch watch;      // The fingerprint holds while these files stay as they are.
};

// The same for the same shards, in any order.
uint64_t CombineDigests(std::vector<std::string> shard_digests);

// Takes well under a second. Throws kCorrupt if it finds that a shard lacks its known digest.
Provenance TraceCheckpoint(const std::filesystem::path& folder,
                           std::span<const std::string> shard_names);
// Throws kCorrupt if a shard is marked as damaged.
Provenance TraceStore(const Store& store, size_t model);

// For bytes from the hub that were wrong, and may have been used. It gives the store a new
// fingerprint, and stops the processes that have it open.
void RecordCorrection(const std::filesystem::path& store);

}  // namespace deltafin
