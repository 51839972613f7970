#include "compute/gpu/vulkan/block.h"

#include "base/fail.h"
#include "base/sizes.h"
#include "tensor/views.h"

namespace deltafin::vulkan {
namespace {

constexpr auto kHostPages = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
constexpr uint32_t kAnyType = ~0U;

// The host reads uncached memory very slowly.
std::optional<uint32_t> FindHostType(const Adapter& adapter, uint32_t types) {
  constexpr VkMemoryPropertyFlags kCoherent =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const auto cached = adapter.FindMemoryType(kCoherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, types);
  return cached ? cached : adapter.FindMemoryType(kCoherent, types);
}

std::optional<uint32_t> FindVramType(const Adapter& adapter, uint32_t types) {
  return adapter.FindMemoryType(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, types);
}

// Vulkan promises that every buffer can have a type of either kind.
uint32_t Promised(std::optional<uint32_t> type) {
  if (!type) Fail(ErrorKind::kDevice, "the GPU has no memory that suits; use --device cpu");
  return *type;
}

}  // namespace

std::unique_ptr<Block> Block::InVram(LogicalDevice& device, size_t bytes) {
  std::unique_ptr<Block> block(new Block(device, bytes, nullptr));
  const uint32_t type = Promised(FindVramType(device.adapter(), block->needs_.memoryTypeBits));
  return block->Allocate(type, nullptr) ? std::move(block) : nullptr;
}

std::unique_ptr<Block> Block::OnHost(LogicalDevice& device, size_t bytes) {
  std::unique_ptr<Block> block(new Block(device, bytes, nullptr));
  const uint32_t type = Promised(FindHostType(device.adapter(), block->needs_.memoryTypeBits));
  if (!block->Allocate(type, nullptr)) {
    Fail(ErrorKind::kOutOfMemory, "the GPU's driver refused {} of RAM; close other programs",
         FormatBytes(bytes));
  }
  void* host = nullptr;
  device.Check(Vk().MapMemory(device.handle(), block->memory_.get(), 0, VK_WHOLE_SIZE, 0, &host),
               "mapping memory");
  block->host_ = static_cast<std::byte*>(host);
  return block;
}

std::unique_ptr<Block> Block::Import(LogicalDevice& device, std::span<std::byte> pages) {
  // After one failed import NVIDIA's driver can fail every allocation, so all that can be checked
  // is checked first.
  const Adapter& adapter = device.adapter();
  if (pages.size() > adapter.largest_allocation_bytes) return nullptr;
  VkMemoryHostPointerPropertiesEXT properties = {
      .sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  if (Vk().GetMemoryHostPointerPropertiesEXT(device.handle(), kHostPages, pages.data(),
                                             &properties) != VK_SUCCESS) {
    return nullptr;
  }
  const VkExternalMemoryBufferCreateInfo external = {
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = kHostPages};
  std::unique_ptr<Block> block(new Block(device, pages.size(), &external));
  const auto type = FindHostType(adapter, properties.memoryTypeBits & block->needs_.memoryTypeBits);
  if (!type || block->needs_.size != pages.size() ||
      device.held_bytes(adapter.HeapOf(*type)) + pages.size() > MostImportedBytes(adapter)) {
    return nullptr;
  }

  const VkImportMemoryHostPointerInfoEXT import = {
      .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
      .handleType = kHostPages,
      .pHostPointer = pages.data()};
  block->host_ = pages.data();
  return block->Allocate(*type, &import) ? std::move(block) : nullptr;
}

Block::Block(LogicalDevice& device, size_t bytes, const void* extension)
    : device_(device), size_(bytes), memory_(device.handle()), buffer_(device.handle()) {
  device.RequireNotLost();
  const std::span<const uint32_t> families = device.families();
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .pNext = extension,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
      .sharingMode = families.size() > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
      .queueFamilyIndexCount = static_cast<uint32_t>(families.size()),
      .pQueueFamilyIndices = families.data()};
  device.Check(buffer_.Create(Vk().CreateBuffer, &info), "allocating memory");
  Vk().GetBufferMemoryRequirements(device.handle(), buffer(), &needs_);
}

Block::~Block() {
  if (memory_.get() != VK_NULL_HANDLE) device_.held_bytes(heap_) -= size_;
}

bool Block::Allocate(uint32_t type, const void* extension) {
  heap_ = device_.adapter().HeapOf(type);
  if (needs_.size > device_.adapter().HeapBytes(heap_)) return false;
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .pNext = extension,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .pNext = &flags,
                                     .allocationSize = needs_.size,
                                     .memoryTypeIndex = type};
  const VkResult result = memory_.Create(Vk().AllocateMemory, &info);
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST) return false;
  device_.Check(result, "allocating memory");
  device_.held_bytes(heap_) += size_;

  device_.Check(Vk().BindBufferMemory(device_.handle(), buffer(), memory_.get(), 0),
                "allocating memory");
  const VkBufferDeviceAddressInfo whose = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                           .buffer = buffer()};
  address_ = Vk().GetBufferDeviceAddress(device_.handle(), &whose);
  // Vulkan promises less, but a GPU maps whole pages.
  if (address_ % kDeviceAlignment != 0) {
    Fail(ErrorKind::kDevice, "the GPU's memory is not aligned to {} bytes; use --device cpu",
         kDeviceAlignment);
  }
  return true;
}

uint32_t VramHeap(const Adapter& adapter) {
  return adapter.HeapOf(Promised(FindVramType(adapter, kAnyType)));
}

size_t MostImportedBytes(const Adapter& adapter) {
  // A software GPU holds nothing against the size of its heap.
  if (adapter.kind == Adapter::Kind::kSoftware) return SIZE_MAX;
  const size_t heap_bytes =
      adapter.HeapBytes(adapter.HeapOf(Promised(FindHostType(adapter, kAnyType))));
  return heap_bytes - std::min(heap_bytes / 8, 256 * kMiB);  // The driver needs the heap too.
}

}  // namespace deltafin::vulkan
