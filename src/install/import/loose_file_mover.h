#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "install/import/loose_files.h"
#include "install/setup/shard_mover.h"
#include "store/live_store.h"

namespace deltafin::install {

// Implements --move for an import: deletes each loose file once the store gives back its bytes.
class LooseFileMover {
 public:
  // Changes nothing, and throws for a folder that is read-only. `files` must outlive it.
  // `will_hold` picks the items that are or will be stored.
  LooseFileMover(const store::Store& store, const LooseFiles& files,
                 const std::function<bool(store::ItemAddress)>& will_hold);

  // The room that comes free after each group, summed by folder.
  const std::vector<ShardRelease>& releases() const { return releases_; }

  // Call for each group in turn, once it is filled.
  void ReleaseAfter(store::LiveStore& store, size_t group, WorkerPool& workers);
  // Says what stays, and why.
  void ReportKept() const;

 private:
  using File = LooseFiles::File;

  struct Progress {
    uint64_t proven_bytes = 0;
    std::set<size_t> holders;  // The groups with its bytes.
    bool is_link = false;
  };

  std::map<const File*, uint64_t> Prove(const store::Store& store, size_t group,
                                        const store::Item& item) const;

  const LooseFiles& files_;
  std::map<const File*, Progress> doomed_;
  std::vector<ShardRelease> releases_;
  std::set<std::string> kept_links_;
  std::set<std::string> differing_;
};

}  // namespace deltafin::install
