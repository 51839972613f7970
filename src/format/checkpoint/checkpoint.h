#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "format/catalog.h"

namespace deltafin {

struct StoredTensor {
  io::Extent extent;
  bool is_f32 = false;  // Otherwise BF16.
};

// The tensors of a Hugging Face checkpoint. It is complete: everything that the config calls for is
// there, with the right shape.
struct Checkpoint {
  ModelConfig config;
  io::FileTable table;  // The shards.
  uint64_t identity = 0;
  std::map<TensorId, StoredTensor> spine;
  Encoding expert_encoding = Encoding::kMxfp4;
  std::vector<io::Extent> expert_extents;  // Indexed by ExtentIndex.

  static size_t ExtentIndex(size_t expert_number, size_t matrix, bool is_scales) {
    return (expert_number * kExpertMatrices + matrix) * 2 + (is_scales ? 1 : 0);
  }
  // The extents of an expert's three matrices, and then those of their scales if they have any.
  std::vector<io::Extent> ExpertExtents(size_t expert_number) const;
  // The shards' paths, relative to the folder that the checkpoint was read from.
  std::vector<std::string> ShardNames(const std::filesystem::path& folder) const;
};

// Throws kNotFound unless `folder` is a folder with a config.json.
void RequireCheckpointFolder(const std::filesystem::path& folder);

// ReadCheckpoint and OpenCheckpoint read the config and the shard headers, and write nothing. A
// missing, damaged or unknown part throws an Error that names it and the remedy.
Checkpoint ReadCheckpoint(const std::filesystem::path& folder);
Catalog OpenCheckpoint(const std::filesystem::path& folder);

struct ShardHeader {
  std::string name;
  uint64_t file_bytes = 0;
  std::string header;  // The length field and the JSON: all that precedes the data.
};

// Builds a remote checkpoint from its headers. `name` is for messages; `shards` are sorted by name.
Checkpoint AssembleCheckpoint(const std::string& name, const std::string& config_json,
                              std::span<const ShardHeader> shards);

}  // namespace deltafin
