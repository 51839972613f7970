#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/file_layout.h"
#include "install/source.h"
#include "store/store.h"

namespace deltafin::install {

// A source shard that can be deleted once a group, and all before it, are stored.
struct ShardRelease {
  size_t file = 0;
  size_t after_group = 0;
  std::filesystem::path data;  // The shard itself, or its bytes in the hub's cache.
  uint64_t freed_bytes = 0;
};

// Implements --move: deletes the main model's source shards as the store takes them over.
class ShardMover {
 public:
  // Changes nothing. The arguments must outlive it.
  ShardMover(const store::Store& store, Source& source);

  const std::vector<ShardRelease>& releases() const { return releases_; }

  // Call once all groups up to this one are stored, and the manifest has the shards' digests. Each
  // shard that this completes is read back from the drives, and deleted if that gives its digest.
  void ReleaseAfter(size_t group, WorkerPool& workers) const;

 private:
  void Release(const ShardRelease& release) const;

  const store::Store& store_;
  Source& source_;
  FileLayout layout_;
  std::vector<ShardRelease> releases_;
};

}  // namespace deltafin::install
