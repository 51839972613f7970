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

// Finds copies of a hub model's files in the Hugging Face cache or the model's source folder. Any
// thread may call it.
class LocalCopies {
 public:
  LocalCopies(const store::StoredModel& model, const std::optional<std::filesystem::path>& cache);

  // Has FindToUse hash each copy before its first use. A reader that takes only parts of files
  // needs this, since it will not check their digests.
  void HashBeforeUse() { hashes_before_use_ = true; }

  // Find accepts any copy of the right size. FindToUse also honours HashBeforeUse.
  std::optional<std::filesystem::path> Find(size_t file) const;
  std::optional<std::filesystem::path> FindToUse(size_t file, const Cancellation* cancellation);
  // Makes the file come from the hub from now on. Returns whether it had a copy.
  bool Ignore(size_t file);
  // Ignore with a notice, for a copy that gave a wrong digest.
  void Distrust(size_t file);

 private:
  struct Entry {
    ModelFile file;
    std::vector<std::filesystem::path> places;
    std::atomic<bool> is_ignored = false;
    std::mutex hashing;
    std::optional<io::FileStamp> passed;  // The stamp of the copy whose digest matched.
  };

  std::vector<Entry> entries_;
  bool hashes_before_use_ = false;
};

}  // namespace deltafin::hub
