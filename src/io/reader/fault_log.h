#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "io/reader/chunk.h"

namespace deltafin::io {

// Scores each drive's faults, and words the notices and errors. One thread uses it at a time.
class FaultLog {
 public:
  // The table must outlive the log.
  explicit FaultLog(const FileTable& table);
  FaultLog(const FaultLog&) = delete;
  FaultLog& operator=(const FaultLog&) = delete;
  ~FaultLog();

  // Counts the latest fault of the chunk's chosen replica. True if its drive has failed so often
  // that it should be dropped.
  bool NoteFault(const Chunk& chunk);
  // Notes a chunk that was read correctly. A drive gets one notice for faults that a retry
  // overcame, and one for those that needed another copy. Lost files were reported when found.
  void NoteSuccess(const Chunk& chunk);

  // Each of these four prints a notice. A drive that is back starts with a clean score.
  void NoteFailing(size_t drive, const ReadFault& fault);
  void NoteMissing(size_t drive);
  void NoteHung(size_t drive, const Deadline& deadline);
  void NoteReturn(size_t drive, const std::filesystem::path& folder);

  // The error for a chunk that has no replica left to try.
  Error Explain(const Chunk& chunk) const;

  size_t fault_count(size_t drive) const { return drives_[drive].fault_count; }

 private:
  enum class Severity { kNone, kTransient, kPersistent, kDropped };

  struct Drive {
    void GiveHeldNotice();

    size_t fault_count = 0;
    double score = 0;
    Severity worst = Severity::kNone;
    // Printed at the drive's next good read, so that a drive that has vanished gets only the notice
    // that drops it.
    std::string held_notice;
  };

  void NoteDropped(size_t drive, std::string_view trouble, std::string_view advice);
  std::string Describe(const Chunk::Replica& replica) const;
  std::string Remedy(const Chunk::Replica& replica) const;

  const FileTable& table_;
  std::vector<Drive> drives_;
};

}  // namespace deltafin::io
