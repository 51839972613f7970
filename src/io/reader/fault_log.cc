#include "io/reader/fault_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/console.h"

namespace deltafin::io {
namespace {

// A fault adds 1 to its drive's score. So 16 in a row drop a drive, and in time so does a rate of
// more than one in 17; a damaged chunk here and there does not.
constexpr double kScoreToDrop = 16;
constexpr double kScoreForgivenPerSuccess = 1.0 / 16;

std::string Reason(const ReadFault& fault) {
  switch (fault.kind) {
    case ReadFault::Kind::kLost:
      return "the file or its drive is missing";
    case ReadFault::Kind::kRefused:
      return DescribeErrno(fault.error_number);
    case ReadFault::Kind::kEndedEarly:
      return "the file was cut short";
    case ReadFault::Kind::kMismatch:
      break;
  }
  return "the bytes do not match their checksum";
}

ErrorKind KindOf(const ReadFault& fault) {
  if (fault.kind == ReadFault::Kind::kLost) return ErrorKind::kNotFound;
  return fault.kind == ReadFault::Kind::kRefused ? ErrorKind::kIo : ErrorKind::kCorrupt;
}

}  // namespace

FaultLog::FaultLog(const FileTable& table) : table_(table), drives_(table.drives.size()) {}

FaultLog::~FaultLog() {
  for (Drive& drive : drives_) drive.GiveHeldNotice();
}

bool FaultLog::NoteFault(const Chunk& chunk) {
  const Chunk::Replica& replica = chunk.replica();
  if (replica.fault.kind == ReadFault::Kind::kLost) return false;
  Drive& drive = drives_[replica.drive];
  ++drive.fault_count;
  drive.score = std::min(kScoreToDrop, drive.score + 1);
  // Without a copy to turn to, a drive is worth using for as long as another try helps.
  return drive.score >= kScoreToDrop && (chunk.replicas.size() > 1 || !chunk.IsWorthTrying());
}

void FaultLog::NoteFailing(size_t drive, const ReadFault& fault) {
  NoteDropped(drive, fmt::format("keeps failing ({})", Reason(fault)),
              "check the drive, then " + table_.remedy);
}

void FaultLog::NoteMissing(size_t drive) { NoteDropped(drive, "has gone", "connect it again"); }

void FaultLog::NoteHung(size_t drive, const Deadline& deadline) {
  NoteDropped(drive, "has not answered for " + deadline.ToString(), "check the drive");
}

void FaultLog::NoteDropped(size_t drive, std::string_view trouble, std::string_view advice) {
  drives_[drive].worst = Severity::kDropped;
  drives_[drive].held_notice.clear();
  Notice(fmt::format(
      "the drive at {} {}, so until it recovers it is dropped, and read only for what has no other "
      "copy; {}",
      table_.drives[drive].string(), trouble, advice));
}

void FaultLog::NoteReturn(size_t drive, const std::filesystem::path& folder) {
  drives_[drive] = {.fault_count = drives_[drive].fault_count};
  Notice(fmt::format("the drive at {} is back{}", table_.drives[drive].string(),
                     folder == table_.drives[drive] ? "" : ", now at " + folder.string()));
}

void FaultLog::NoteSuccess(const Chunk& chunk) {
  for (const Chunk::Replica& replica : chunk.replicas) {
    if (replica.fault_count == 0 || replica.fault.kind == ReadFault::Kind::kLost) continue;
    Drive& drive = drives_[replica.drive];
    const Severity severity =
        replica.IsWorthTrying() ? Severity::kTransient : Severity::kPersistent;
    if (severity <= drive.worst) continue;
    drive.worst = severity;
    drive.held_notice =
        severity == Severity::kTransient
            ? fmt::format("could not read {}; a later try succeeded", Describe(replica))
            : fmt::format("cannot read {}; using the copy at {}; {}", Describe(replica),
                          table_.drives[chunk.replica().drive].string(), Remedy(replica));
  }
  Drive& server = drives_[chunk.replica().drive];
  server.score = std::max(0.0, server.score - kScoreForgivenPerSuccess);
  server.GiveHeldNotice();
}

void FaultLog::Drive::GiveHeldNotice() {
  if (!held_notice.empty()) Notice(std::exchange(held_notice, {}));
}

Error FaultLog::Explain(const Chunk& chunk) const {
  std::string message;
  for (const Chunk::Replica& replica : chunk.replicas) {
    message += fmt::format("{} {}; ", message.empty() ? "cannot read" : "nor its copy in",
                           Describe(replica));
  }
  const Chunk::Replica& primary = chunk.replicas.front();
  return {KindOf(primary.fault), message + Remedy(primary)};
}

std::string FaultLog::Describe(const Chunk::Replica& replica) const {
  return fmt::format("{} at byte {}, on the drive at {}: {}",
                     table_.files[replica.file].path.string(), replica.offset,
                     table_.drives[replica.drive].string(), Reason(replica.fault));
}

std::string FaultLog::Remedy(const Chunk::Replica& replica) const {
  if (KindOf(replica.fault) == ErrorKind::kCorrupt) return table_.remedy;
  return "check the drive, or else " + table_.remedy;
}

}  // namespace deltafin::io
