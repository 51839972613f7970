#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "io/disk/disk.h"
#include "io/reader/reader.h"

namespace deltafin::io {

// Why a read did not give the right bytes.
struct ReadFault {
  enum class Kind { kLost, kRefused, kEndedEarly, kMismatch };
  Kind kind = Kind::kLost;
  int error_number = 0;  // The errno value, for kRefused.
};

// The unit of scheduling: a part of a Reader request that one drive reads in one go.
struct Chunk {
  static constexpr size_t kTriesPerReplica = 3;

  // One copy of the chunk's bytes, and how reading it has failed so far.
  struct Replica {
    bool IsWorthTrying() const { return fault_count < kTriesPerReplica; }
    void RecordFault(ReadFault found);

    size_t file = 0;
    size_t drive = 0;
    uint64_t offset = 0;
    size_t fault_count = 0;
    ReadFault fault;  // The latest fault.
  };

  Replica& replica() { return replicas[chosen]; }
  const Replica& replica() const { return replicas[chosen]; }
  bool IsWorthTrying() const;

  Reader::Ticket request;
  Urgency urgency = Urgency::kNeeded;
  std::vector<Replica> replicas;
  size_t chosen = 0;  // An index into `replicas`.
  size_t bytes = 0;
  std::byte* into = nullptr;
  std::optional<uint64_t> checksum;
};

// Makes a chunk of each read with a checksum, and cuts the others to a size that suits the drives'
// queues. Replicas in lost files start out as failed.
std::vector<Chunk> CutIntoChunks(std::span<const BlockRead> reads, std::byte* buffer,
                                 const FileTable& table,
                                 std::span<const std::atomic<bool>> is_lost);

// Reads the chosen replica, resuming short and interrupted reads, and verifies any checksum. `into`
// is the chunk's destination, or a bounce buffer of as many whole blocks.
std::optional<ReadFault> ReadChunk(const Chunk& chunk, std::byte* into, Disk& disk,
                                   size_t first_byte = 0);

// Reads the start of a prefetched chunk in short steps while `goes_on`, so that little is in flight
// if it proves wrong. Returns how far it came, in whole blocks. The last step, and any fault, are
// left to ReadChunk.
size_t ReadInSteps(const Chunk& chunk, std::byte* into, Disk& disk,
                   const std::function<bool()>& goes_on);

}  // namespace deltafin::io
