#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

#include "base/cancellation.h"
#include "io/files/file_stamp.h"
#include "store/layout/manifest.h"

namespace deltafin::hub {

// Those files of a model on the hub that the Hugging Face cache or the model's source folder has.
// Any thread may call it.
class LocalCopies {
 public:
  LocalCopies(const store::StoredModel& model, const std::optional<std::filesystem::path>& cache);

  // For a reader that takes only parts of files, and so will not check their digests. Each copy is
  // then hashed before its first use.
  void HashBeforeUse() { hashes_before_use_ = true; }

  // Goes by the size alone.
  std::optional<std::filesystem::path> Find(size_t file) const;
  std::optional<std::filesystem::path> FindToUse(size_t file, const Cancellation* cancellation);
  // The file comes from the hub from now on. Returns whether it had a copy.
  bool PassOver(size_t file);
  // The same with a notice, after a wrong digest.
  void Distrust(size_t file);

 private:
  struct Entry {
    ModelFile file;
    std::vector<std::filesystem::path> places;
    std::atomic<bool> is_passed_over = false;
    std::mutex hashing;
    std::optional<io::FileStamp> passed;  // Of the copy that had the digest.
  };

  std::vector<Entry> entries_;
  bool hashes_before_use_ = false;
};

}  // namespace deltafin::hub
