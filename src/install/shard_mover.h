#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/crew.h"
#include "format/store/store.h"
#include "install/source.h"

namespace deltafin {

// A source shard that can be deleted once a group, and all before it, are stored.
struct ShardRelease {
  size_t file = 0;
  size_t after_group = 0;
  std::filesystem::path data;  // The shard itself, or its blob in the hub's cache.
  uint64_t freed_bytes = 0;
};

// Deletes the main model's source shards as the store takes them over.
class ShardMover {
 public:
  // Changes nothing. The arguments must outlive it.
  ShardMover(const Store& store, Source& source);

  const std::vector<ShardRelease>& releases() const { return releases_; }

  // For a group that was not just read from the source: throws unless the drives give back exactly
  // what the shards that are to be deleted hold.
  void Compare(const Group& group, Crew& crew) const;
  // Every group up to this one was just stored from the source, or compared with it.
  void ReleaseAfter(size_t group) const;

 private:
  const Store& store_;
  Source& source_;
  std::vector<ShardRelease> releases_;
  std::vector<bool> is_doomed_;  // For each of the model's files.
};

}  // namespace deltafin
