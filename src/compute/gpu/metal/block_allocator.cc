#include "compute/gpu/metal/block_allocator.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "base/fail.h"
#include "compute/gpu/metal/pages.h"

namespace deltafin::metal {
namespace {

// Blocks grow with the pool, so that a small model wires little. Larger ones would take too long to
// wire again after a split.
constexpr size_t kSmallestBlockBytes = 16 * kMiB;
constexpr size_t kLargestBlockBytes = kGiB;
// macOS joins neighbouring mappings that are much smaller.
constexpr size_t kSmallestSliceBytes = 4 * kMiB;

uint64_t NumberOf(const std::byte* pointer) { return std::bit_cast<uint64_t>(pointer); }
std::byte* PointerTo(uint64_t number) { return std::bit_cast<std::byte*>(number); }

}  // namespace

BlockAllocator::BlockAllocator(std::shared_ptr<Residency> residency)
    : residency_(std::move(residency)) {}

BlockAllocator::~BlockAllocator() { ShrinkTo(0); }

std::byte* BlockAllocator::Allocate(size_t bytes) {
  bytes = Footprint(bytes);
  if (const size_t most = residency_->queue().adapter().largest_buffer_bytes; bytes > most) {
    Fail(ErrorKind::kOutOfMemory,
         "a buffer of {} is needed, but Metal allows none above {}; use --device cpu",
         FormatBytes(bytes), FormatBytes(most));
  }
  std::optional<uint64_t> start = gaps_.Take(bytes);
  if (!start) {
    ShrinkTo(ceiling_bytes_ - std::min(ceiling_bytes_, bytes));
    const std::span<std::byte> pages =
        MapPages(ChooseBlockBytes(bytes), RoundUp(kSmallestSliceBytes, bytes));
    if (pages.empty()) return nullptr;
    blocks_[pages.data()] = {pages, pages.size()};
    held_bytes_ += pages.size();
    gaps_.AddBlock({NumberOf(pages.data()), pages.size()});
    start = gaps_.Take(bytes);
  }
  std::byte* data = PointerTo(start.value_or(0));
  BlockOf(data).unused_bytes -= bytes;
  return data;
}

void BlockAllocator::Free(std::byte* data, size_t bytes) {
  Block& block = BlockOf(data);
  if (block.buffer) residency_->queue().Drain();
  block.unused_bytes += Footprint(bytes);
  // An empty block is kept until its memory is needed, since wiring another takes long.
  if (const auto start = gaps_.GiveBack(NumberOf(data), Footprint(bytes)))
    gaps_.AddBlock({*start, block.pages.size()});
  ShrinkTo(ceiling_bytes_);
}

size_t BlockAllocator::Footprint(size_t bytes) const {
  return RoundUp(std::max<size_t>(bytes, 1), kPageBytes);
}

void BlockAllocator::SetCeiling(size_t bytes) noexcept {
  ceiling_bytes_ = bytes;
  ShrinkTo(bytes);
}

uint64_t BlockAllocator::AddressOf(const void* data) {
  Block& block = BlockOf(data);
  if (!block.buffer) block.buffer = std::make_unique<ResidentBuffer>(residency_, block.pages);
  return block.buffer->address() + (static_cast<const std::byte*>(data) - block.pages.data());
}

BlockAllocator::Block& BlockAllocator::BlockOf(const void* data) {
  const auto* byte = static_cast<const std::byte*>(data);
  const auto after = blocks_.upper_bound(byte);
  DELTAFIN_ASSERT(after != blocks_.begin());
  Block& block = std::prev(after)->second;
  DELTAFIN_ASSERT(byte < block.pages.data() + block.pages.size());
  return block;
}

// A whole number of the wanted size, so that a block of experts has no gap at its end.
size_t BlockAllocator::ChooseBlockBytes(size_t wanted_bytes) const {
  const size_t bytes = std::min({std::clamp(held_bytes_, kSmallestBlockBytes, kLargestBlockBytes),
                                 ceiling_bytes_ - std::min(ceiling_bytes_, held_bytes_),
                                 residency_->queue().adapter().largest_buffer_bytes});
  return std::max<size_t>(bytes / wanted_bytes, 1) * wanted_bytes;
}

void BlockAllocator::ShrinkTo(size_t bytes) {
  // The block with the largest share of gaps frees the most for what must be wired again.
  const auto unused_share = [](const auto& entry) {
    return static_cast<double>(entry.second.unused_bytes) / entry.second.pages.size();
  };
  while (held_bytes_ > bytes) {
    const Block& block = std::ranges::max_element(blocks_, {}, unused_share)->second;
    if (block.unused_bytes == 0) return;
    const bool was_resident = block.buffer != nullptr;
    const std::vector<gpu::FreeRanges::Range> runs = UnmapGaps(block.pages);
    if (was_resident) WireAgain(runs);
  }
}

std::vector<gpu::FreeRanges::Range> BlockAllocator::UnmapGaps(std::span<std::byte> pages) {
  held_bytes_ -= blocks_.extract(pages.data()).mapped().unused_bytes;
  std::vector<gpu::FreeRanges::Range> runs = gaps_.Split(NumberOf(pages.data()));
  std::byte* gap = pages.data();
  for (const auto& [start, bytes] : runs) {
    UnmapPages({gap, PointerTo(start)});
    blocks_[PointerTo(start)].pages = {PointerTo(start), bytes};
    gap = PointerTo(start + bytes);
  }
  UnmapPages({gap, pages.data() + pages.size()});
  return runs;
}

// Blocks are split when memory is short, and weights left unwired would then be swapped out.
void BlockAllocator::WireAgain(std::span<const gpu::FreeRanges::Range> runs) {
  try {
    for (const auto& run : runs) AddressOf(PointerTo(run.start));
  } catch (const Error&) {
    return;  // The next kernel that needs the block reports it.
  }
}

}  // namespace deltafin::metal
