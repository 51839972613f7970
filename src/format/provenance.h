#pragma once

// Which bytes a model runs on, and how well that is known.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/files/file_stamp.h"

namespace deltafin {

struct Provenance {
  // Models with one fingerprint have the same weights and configs. The reverse holds only where
  // the weights' digests are at hand.
  uint64_t fingerprint = 0;
  // A digest has covered every byte: the hub's, or for a store, its checkpoint's.
  bool is_verified = false;
  std::string caution;  // A warning for a run to print, if some bytes are unchecked.
  io::FileWatch watch;  // The fingerprint holds while these files stay as they are.
};

// Hashes the shards' digests into one value, which does not depend on their order.
uint64_t CombineDigests(std::vector<std::string> shard_digests);

// Joins the combined digest of the weights with the config files in the folder `configs`.
uint64_t MakeFingerprint(uint64_t weights, const std::filesystem::path& configs);
// The file's text, or "" if there is no such file.
std::string ReadIfPresent(const std::filesystem::path& path);

// Takes well under a second: large shards are not hashed. Throws kCorrupt for a wrong digest.
Provenance ReadCheckpointProvenance(const std::filesystem::path& folder,
                                    std::span<const std::string> shard_names);
}  // namespace deltafin
