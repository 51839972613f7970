#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "compute/gpu/vulkan/logical_device.h"
#include "compute/gpu/vulkan/owned.h"

namespace deltafin::vulkan {

// One of the driver's allocations, with a buffer over all of it. Its address is a multiple of
// kDeviceAlignment. The GPU must have finished with it before it is destroyed.
class Block {
 public:
  // Null if the driver has no room.
  static std::unique_ptr<Block> InVram(LogicalDevice& device, size_t bytes);
  // Coherent memory that the host and the GPU both reach. Throws kOutOfMemory.
  static std::unique_ptr<Block> OnHost(LogicalDevice& device, size_t bytes);
  // Lets the GPU reach whole pages of anonymous memory. Null if the driver refuses them, or their
  // heap is full.
  static std::unique_ptr<Block> Import(LogicalDevice& device, std::span<std::byte> pages);

  ~Block();

  VkBuffer buffer() const { return buffer_.get(); }
  uint64_t address() const { return address_; }
  std::byte* host() const { return host_; }  // Null in VRAM.
  size_t size() const { return size_; }

 private:
  // `extension` extends the description of the buffer.
  Block(LogicalDevice& device, size_t bytes, const void* extension);
  // `extension` extends the description of the memory. False if the driver refuses.
  bool Allocate(uint32_t type, const void* extension);

  LogicalDevice& device_;
  size_t size_;
  Owned<VkDeviceMemory, &Api::FreeMemory> memory_;
  Owned<VkBuffer, &Api::DestroyBuffer> buffer_;
  VkMemoryRequirements needs_ = {};
  uint32_t heap_ = 0;
  uint64_t address_ = 0;
  std::byte* host_ = nullptr;
};

// The heap in which Block::InVram allocates.
uint32_t VramHeap(const Adapter& adapter);
// The most that Block::Import takes in all.
size_t MostImportedBytes(const Adapter& adapter);

}  // namespace deltafin::vulkan
