#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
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
  int error_number = 0;  // For kRefused.
};

// What a drive reads in one go, on behalf of one of a reader's jobs.
struct Chunk {
  static constexpr size_t kTriesPerPlace = 3;

  // One of the places that hold the bytes.
  struct Place {
    bool IsWorthTrying() const { return fault_count < kTriesPerPlace; }
    void Blame(ReadFault found);

    size_t file = 0;
    size_t drive = 0;
    uint64_t offset = 0;
    size_t fault_count = 0;
    ReadFault fault;  // The latest.
  };

  Place& place() { return places[chosen]; }
  const Place& place() const { return places[chosen]; }
  bool IsWorthTrying() const;

  Reader::Ticket request;
  Urgency urgency = Urgency::kNeeded;
  std::vector<Place> places;
  size_t chosen = 0;
  size_t bytes = 0;
  std::byte* into = nullptr;
  std::optional<uint64_t> checksum;
};

// Cuts the reads that have no checksum to a size that suits the drives' queues. The places in lost
// files are blamed from the start.
std::vector<Chunk> CutIntoPieces(std::span<const BlockRead> reads, std::byte* buffer,
                                 const FileTable& table,
                                 std::span<const std::atomic<bool>> is_lost);

// Reads the chosen place, through any short and interrupted reads, and checks the bytes. `into` is
// the piece's own, or as many other whole blocks.
std::optional<ReadFault> ReadPiece(const Chunk& chunk, std::byte* into, Disk& disk);

}  // namespace deltafin::io
