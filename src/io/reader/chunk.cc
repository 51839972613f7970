#include "io/reader/chunk.h"

#include <algorithm>
#include <cerrno>

#include "base/sizes.h"
#include "io/checksum/checksum.h"

namespace deltafin::io {
namespace {

// Larger reads would gain nothing, and keep a needed one waiting for longer.
constexpr size_t kUncheckedChunkBytes = 2 * kMiB;

// With a few of these in flight, a drive keeps most of its rate.
constexpr size_t kPrefetchStepBytes = 512 * kKiB;

// A file that ends inside a block gives that part of it again and again.
constexpr size_t kReadsWithoutProgress = 4;

std::optional<ReadFault> Check(const Chunk& chunk, const std::byte* bytes) {
  if (!chunk.checksum || Checksum({bytes, chunk.bytes}) == *chunk.checksum) return {};
  return ReadFault{ReadFault::Kind::kMismatch};
}

}  // namespace

bool Chunk::IsWorthTrying() const { return std::ranges::any_of(replicas, &Replica::IsWorthTrying); }

void Chunk::Replica::RecordFault(ReadFault found) {
  fault = found;
  fault_count = found.kind == ReadFault::Kind::kLost ? kTriesPerReplica : fault_count + 1;
}

std::vector<Chunk> CutIntoChunks(std::span<const BlockRead> reads, std::byte* buffer,
                                 const FileTable& table,
                                 std::span<const std::atomic<bool>> is_lost) {
  std::vector<Chunk> chunks;
  for (const BlockRead& read : reads) {
    const size_t step = read.checksum ? read.from.bytes : kUncheckedChunkBytes;
    for (size_t at = 0; at < read.from.bytes; at += step) {
      Chunk chunk = {.bytes = std::min(step, read.from.bytes - at),
                     .into = buffer + read.buffer_offset + at,
                     .checksum = read.checksum};
      const auto add_replica = [&](size_t file, uint64_t offset) {
        chunk.replicas.push_back({file, table.files[file].drive, offset + at});
        if (is_lost[file]) chunk.replicas.back().RecordFault({ReadFault::Kind::kLost});
      };
      add_replica(read.from.file, read.from.offset);
      for (const FilePosition& copy : read.copies) add_replica(copy.file, copy.offset);
      chunks.push_back(std::move(chunk));
    }
  }
  return chunks;
}

size_t ReadInSteps(const Chunk& chunk, std::byte* into, Disk& disk,
                   const std::function<bool()>& goes_on) {
  const Chunk::Replica& replica = chunk.replica();
  if (!replica.IsWorthTrying()) return 0;
  const size_t step =
      RoundUp(DivideUp(chunk.bytes, DivideUp(chunk.bytes, kPrefetchStepBytes)), kBlockBytes);
  size_t done = 0;
  while (done + step < chunk.bytes && goes_on() &&
         disk.ReadSome(replica.file, replica.offset + done, {into + done, step}) ==
             static_cast<ptrdiff_t>(step)) {
    done += step;
  }
  return done;
}

std::optional<ReadFault> ReadChunk(const Chunk& chunk, std::byte* into, Disk& disk,
                                   size_t first_byte) {
  const Chunk::Replica& replica = chunk.replica();
  if (!replica.IsWorthTrying()) return replica.fault;
  const std::span blocks(into, RoundUp(chunk.bytes, kBlockBytes));
  size_t done = first_byte;
  for (size_t fruitless = 0; fruitless < kReadsWithoutProgress;) {
    const ptrdiff_t got = disk.ReadSome(replica.file, replica.offset + done, blocks.subspan(done));
    if (got == -EINTR) continue;
    if (got == -ENOENT) return ReadFault{ReadFault::Kind::kLost};
    if (got < 0) return ReadFault{ReadFault::Kind::kRefused, static_cast<int>(-got)};
    if (got == 0) break;
    if (done + got >= chunk.bytes) return Check(chunk, into);
    // An uncached read must start on a block, so a part of one is read again.
    const size_t whole_blocks = RoundDown(got, kBlockBytes);
    fruitless = whole_blocks == 0 ? fruitless + 1 : 0;
    done += whole_blocks;
  }
  return ReadFault{ReadFault::Kind::kEndedEarly};
}

}  // namespace deltafin::io
