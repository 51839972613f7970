#include "compute/memory.h"

namespace deltafin {
namespace {

class RamAllocator final : public Allocator {
 public:
  explicit RamAllocator(const std::vector<std::unique_ptr<RamMapper>>& mappers)
      : mappers_(mappers) {}

  std::byte* Allocate(size_t bytes) override {
    std::byte* data = pages_->Allocate(bytes);
    for (const auto& mapper : mappers_) {
      if (data == nullptr || mapper->Map(data, Footprint(bytes))) continue;
      Free(data, bytes);
      return nullptr;
    }
    return data;
  }

  void Free(std::byte* data, size_t bytes) override {
    for (const auto& mapper : mappers_) mapper->Unmap(data);
    pages_->Free(data, bytes);
  }

  size_t Footprint(size_t bytes) const override { return pages_->Footprint(bytes); }

  // A GPU's driver has already pinned the pages that it maps.
  void Wire(std::byte* data, size_t bytes) override {
    if (mappers_.empty()) pages_->Wire(data, bytes);
  }

 private:
  const std::vector<std::unique_ptr<RamMapper>>& mappers_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
};

}  // namespace

Memory::Memory(size_t ram_bytes)
    : ram_("--ram", ram_bytes, std::make_unique<RamAllocator>(mappers_)) {}

MemoryPool& Memory::AddVram(size_t budget_bytes, std::unique_ptr<Allocator> allocator) {
  return vram_.emplace_back("--vram", budget_bytes, std::move(allocator));
}

}  // namespace deltafin
