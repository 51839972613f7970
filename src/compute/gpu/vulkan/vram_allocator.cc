#include "compute/gpu/vulkan/vram_allocator.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin::vulkan {
namespace {

// A shared block holds at least this many buffers.
constexpr size_t kLeastPerBlock = 4;

size_t InGrains(size_t bytes) { return RoundUp(std::max<size_t>(bytes, 1), kDeviceAlignment); }

std::byte* AsPointer(uint64_t address) { return std::bit_cast<std::byte*>(address); }

}  // namespace

VramAllocator::VramAllocator(std::shared_ptr<KernelQueue> queue, std::shared_ptr<BlockMap> blocks,
                             Buffer ram_share)
    : queue_(std::move(queue)),
      blocks_(std::move(blocks)),
      ram_share_(std::move(ram_share)),
      adapter_(queue_->device().adapter()),
      shared_block_bytes_(SharedBlockBytes(adapter_)) {}

size_t VramAllocator::SharedBlockBytes(const Adapter& adapter) {
  // A heap full of the smallest unpacked buffers then takes half of the allocations.
  const size_t largest_packed_bytes =
      adapter.HeapBytes(VramHeap(adapter)) / (adapter.most_allocations / 2);
  return kLeastPerBlock * RoundUp(std::max<size_t>(largest_packed_bytes, 1), 2 * kMiB);
}

std::byte* VramAllocator::Allocate(size_t bytes) {
  queue_->device().RequireNotLost();
  if (!IsPacked(bytes)) return AsPointer(AddBlock(Footprint(bytes)).value_or(0));
  if (const auto address = free_.Take(InGrains(bytes))) return AsPointer(*address);
  if (const auto start = AddBlock(shared_block_bytes_))
    free_.AddBlock({*start, shared_block_bytes_});
  return AsPointer(free_.Take(InGrains(bytes)).value_or(0));
}

void VramAllocator::Free(std::byte* data, size_t bytes) {
  queue_->Drain();
  if (!IsPacked(bytes)) {
    blocks_->Take(data);
  } else if (const auto unused =
                 free_.GiveBack(reinterpret_cast<uint64_t>(data), InGrains(bytes))) {
    blocks_->Take(AsPointer(*unused));
  }
}

// A packed buffer is also charged its share of the end of a block, where no other would fit.
size_t VramAllocator::Footprint(size_t bytes) const {
  if (!IsPacked(bytes)) return RoundUp(bytes, adapter_.page_bytes);
  return DivideUp(shared_block_bytes_, shared_block_bytes_ / InGrains(bytes));
}

bool VramAllocator::IsPacked(size_t bytes) const {
  return bytes <= shared_block_bytes_ / kLeastPerBlock;
}

std::optional<uint64_t> VramAllocator::AddBlock(size_t bytes) {
  if (bytes > adapter_.largest_allocation_bytes) {
    Fail(ErrorKind::kOutOfMemory,
         "a buffer of {} is needed, but the GPU's driver allows none above {}; use --device cpu",
         FormatBytes(bytes), FormatBytes(adapter_.largest_allocation_bytes));
  }
  std::unique_ptr<Block> block = Block::InVram(queue_->device(), bytes);
  if (!block) return std::nullopt;
  const uint64_t address = block->address();
  blocks_->Add(AsPointer(address), std::move(block));
  return address;
}

}  // namespace deltafin::vulkan
