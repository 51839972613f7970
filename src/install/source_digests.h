#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/threads/worker_pool.h"
#include "format/checkpoint/file_digests.h"
#include "install/file_layout.h"
#include "install/source.h"

namespace deltafin::install {

// Ties the main model to the bytes of its checkpoint. Each file is hashed while the first group
// that takes weights from it is written, so both read it from the same page cache.
class SourceDigests {
 public:
  // The arguments must outlive it. `is_named` says that --from gave the source just now.
  SourceDigests(store::Store& store, Source& source, bool is_named);

  // Throws unless the source's weights and configs, as far as it has them still, agree with all
  // that the store holds.
  void RequireSameSource(WorkerPool& workers);

  // Both throw if a file has a wrong digest, and change nothing in the store. HashDueWith hashes
  // the files whose first weights are in `group`, and may run beside WriteGroup.
  void HashAllUnknown(WorkerPool& workers);
  void HashDueWith(size_t group, const Cancellation& stop);
  // Puts the new digests in the manifest, and returns whether there were any.
  bool Record();

 private:
  const std::vector<ModelFile>& files() const;
  bool IsInSource(size_t file) const;
  bool AgreesWithItems(size_t file, const Cancellation& stop);
  void Hash(size_t file, Memo memo, const std::function<void(uint64_t bytes)>& on_bytes);
  [[noreturn]] void FailOnOther(size_t file) const;

  store::Store& store_;
  Source& source_;
  bool is_named_;
  FileLayout layout_;
  std::vector<size_t> due_groups_;  // Each file's first group with weights.
  std::mutex mutex_;
  std::map<size_t, std::string> found_;  // The digests computed so far, by file.
};

}  // namespace deltafin::install
