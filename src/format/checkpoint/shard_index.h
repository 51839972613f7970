#pragma once

// Which of a model's files are its shards, and where its tensors are. The index decides, so a
// shard may have any name.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>

namespace deltafin {

inline constexpr const char* kShardIndexName = "model.safetensors.index.json";

struct ShardIndex {
  using ReadRange = std::function<void(uint64_t offset, std::span<std::byte> into)>;

  // Parses the index as a stream, since K3's is 60 MB and is read while a model fills the budget.
  // Throws kCorrupt, also for a shard outside the model's folder.
  static ShardIndex Read(const std::string& name, uint64_t bytes, const ReadRange& read);

  std::set<std::string> shards;
  // Each tensor's shard, except the routed experts'.
  std::map<std::string, std::string> shard_of;
};

// The shards of a model without an index: model.safetensors, or else files named like its parts.
std::set<std::string> InferShards(const std::set<std::string>& files);

}  // namespace deltafin
