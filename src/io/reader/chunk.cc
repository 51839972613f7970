#include "io/piece.h"

#include <algorithm>
#include <cerrno>

#include "base/sizes.h"
#include "io/checksum.h"

namespace deltafin {
namespace {

// Larger reads would gain nothing, and keep a needed one waiting for longer.
constexpr size_t kUncheckedPieceBytes = 2 * kMiB;

// A file that ends inside a block gives that part of it again and again.
constexpr size_t kReadsWithoutProgress = 4;

std::optional<ReadFault> Check(const Piece& piece, const std::byte* bytes) {
  if (!piece.checksum || Checksum({bytes, piece.bytes}) == *piece.checksum) return {};
  return ReadFault{ReadFault::Kind::kMismatch};
}

}  // namespace

bool Piece::IsWorthTrying() const { return std::ranges::any_of(places, &Place::IsWorthTrying); }

void Piece::Place::Blame(ReadFault found) {
  fault = found;
  fault_count = found.kind == ReadFault::Kind::kLost ? kTriesPerPlace : fault_count + 1;
}

std::vector<Piece> CutIntoPieces(std::span<const BlockRead> reads, std::byte* image,
                                 const FileTable& table,
                                 std::span<const std::atomic<bool>> is_lost) {
  std::vector<Piece> pieces;
  for (const BlockRead& read : reads) {
    const size_t step = read.checksum ? read.from.bytes : kUncheckedPieceBytes;
    for (size_t at = 0; at < read.from.bytes; at += step) {
      Piece piece = {.bytes = std::min(step, read.from.bytes - at),
                     .into = image + read.image_offset + at,
                     .checksum = read.checksum};
      const auto add_place = [&](size_t file, uint64_t offset) {
        piece.places.push_back({file, table.files[file].drive, offset + at});
        if (is_lost[file]) piece.places.back().Blame({ReadFault::Kind::kLost});
      };
      add_place(read.from.file, read.from.offset);
      for (const FilePosition& copy : read.copies) add_place(copy.file, copy.offset);
      pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

std::optional<ReadFault> ReadPiece(const Piece& piece, std::byte* into, Disk& disk) {
  const Piece::Place& place = piece.place();
  if (!place.IsWorthTrying()) return place.fault;
  const std::span blocks(into, RoundUp(piece.bytes, kBlockBytes));
  size_t done = 0;
  for (size_t fruitless = 0; fruitless < kReadsWithoutProgress;) {
    const ptrdiff_t got = disk.ReadSome(place.file, place.offset + done, blocks.subspan(done));
    if (got == -EINTR) continue;
    if (got == -ENOENT) return ReadFault{ReadFault::Kind::kLost};
    if (got < 0) return ReadFault{ReadFault::Kind::kRefused, static_cast<int>(-got)};
    if (got == 0) break;
    if (done + got >= piece.bytes) return Check(piece, into);
    // An uncached read must start on a block, so a part of one is read again.
    const size_t whole_blocks = RoundDown(got, kBlockBytes);
    fruitless = whole_blocks == 0 ? fruitless + 1 : 0;
    done += whole_blocks;
  }
  return ReadFault{ReadFault::Kind::kEndedEarly};
}

}  // namespace deltafin
