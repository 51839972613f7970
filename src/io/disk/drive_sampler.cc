#include "io/disk/drive_sampler.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/files/file.h"

namespace deltafin::io {
namespace {

constexpr size_t kStripeBlocks = 2 * kMiB / kBlockBytes;

}  // namespace

DriveSampler::DriveSampler(const FileTable& table, size_t drive) : random_(0, drive) {
  uint64_t total = 0;
  for (size_t file = 0; file < table.files.size(); ++file) {
    const FileTable::Entry& entry = table.files[file];
    if (entry.drive != drive || entry.is_lost) continue;
    const uint64_t bytes =
        entry.opened ? entry.opened->Size() : File::OpenToRead(entry.path).Size();
    const uint64_t blocks = bytes / kBlockBytes;
    total += blocks;
    if (blocks > 0) sources_.push_back({file, blocks, total});
  }
  if (sources_.empty()) {
    Fail(ErrorKind::kNotFound, "the drive at {} has no weights to be measured by; is it mounted?",
         table.drives[drive].string());
  }
}

std::vector<BlockRead> DriveSampler::Pick(size_t bytes, size_t buffer_offset) {
  std::vector<BlockRead> reads;
  for (uint64_t left = bytes / kBlockBytes; left > 0;) {
    const uint64_t drawn = random_.NextBits() % sources_.back().blocks_so_far;
    const Source& source = *std::ranges::upper_bound(sources_, drawn, {}, &Source::blocks_so_far);
    const uint64_t blocks = std::min(source.blocks, left / DivideUp(left, kStripeBlocks));
    const uint64_t first = random_.NextBits() % (source.blocks - blocks + 1);
    reads.push_back({{source.file, first * kBlockBytes, blocks * kBlockBytes}, buffer_offset});
    buffer_offset += blocks * kBlockBytes;
    left -= blocks;
  }
  return reads;
}

}  // namespace deltafin::io
