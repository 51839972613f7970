#pragma once

// What an install of upstream Deltafin records about its weights.

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "format/checkpoint/checkpoint.h"

namespace deltafin {

inline constexpr const char* kUpstreamInventoryName = "tensor_inventory_offsets.json";

struct UpstreamShard {
  std::string name;
  uint64_t data_offset = 0;
  uint64_t file_bytes = 0;
  std::vector<TensorEntry> tensors;  // By offset. They fill the file from `data_offset`.

  // Writes the header as the safetensors library does. It has the original's size and tensors, and
  // is the original too, unless that had unusual metadata or another order.
  ShardHeader RebuildHeader() const;
};

// Gives the shards by name. Throws kCorrupt with the remedy.
std::vector<UpstreamShard> ReadUpstreamInventory(const std::filesystem::path& path);
// A model.safetensors.index.json for those shards.
std::string RebuildShardIndex(const std::vector<UpstreamShard>& shards);

// The SHA-256 that each expert's raw file had when upstream converted its scales, by layer and
// expert. Throws kCorrupt.
using Scale4Hashes = std::map<std::pair<size_t, size_t>, std::string>;
Scale4Hashes ReadScale4Hashes(const std::filesystem::path& path);

}  // namespace deltafin
