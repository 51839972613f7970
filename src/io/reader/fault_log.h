#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "io/reader/chunk.h"

namespace deltafin::io {

// Keeps score of each drive's faults, and puts them into words. One thread uses it at a time.
class FaultLog {
 public:
  // The table must outlive the log.
  explicit FaultLog(const FileTable& table);
  FaultLog(const FaultLog&) = delete;
  FaultLog& operator=(const FaultLog&) = delete;
  ~FaultLog();

  // Counts the latest fault of the piece's chosen place. True if its drive has failed so often that
  // it should be dropped.
  bool NoteFault(const Chunk& chunk);
  // For a piece that was read right. A drive gets one notice for the faults that another try
  // overcame, and one for those that took another copy. Lost files get none: whoever found them
  // missing has said so.
  void NoteSuccess(const Chunk& chunk);

  // Each gives a notice. A drive that is back starts with a clean score.
  void NoteFailing(size_t drive, const ReadFault& fault);
  void NoteMissing(size_t drive);
  void NoteHung(size_t drive, const Deadline& deadline);
  void NoteReturn(size_t drive, const std::filesystem::path& folder);

  // For a piece with no place left to try.
  Error Explain(const Chunk& chunk) const;

  size_t fault_count(size_t drive) const { return drives_[drive].fault_count; }

 private:
  enum class Trouble { kNone, kPassing, kLasting, kDropped };

  struct Drive {
    void GiveHeldNotice();

    size_t fault_count = 0;
    double score = 0;
    Trouble worst = Trouble::kNone;
    // Until the drive next reads something right, so that one that has vanished gets only the
    // notice that drops it.
    std::string held_notice;
  };

  void NoteDropped(size_t drive, std::string_view trouble, std::string_view advice);
  std::string Describe(const Chunk::Place& place) const;
  std::string Remedy(const Chunk::Place& place) const;

  const FileTable& table_;
  std::vector<Drive> drives_;
};

}  // namespace deltafin::io
