#include "compute/gpu/metal/metal_gpu.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "compute/gpu/metal/block_allocator.h"
#include "compute/gpu/metal/pages.h"

namespace deltafin::metal {
namespace {

// A budget is claimed whole, or two programs that start together would both count on the same
// memory. A pool with no budget is for a short test, and claims only what it comes to use.
void CapToWorkingSet(MemoryPool& ram, WorkingSetClaim& claim) {
  const size_t budget_bytes = ram.budget_bytes();
  const size_t granted = budget_bytes == SIZE_MAX ? claim.most_bytes() : claim.GrowTo(budget_bytes);
  const size_t most_bytes = granted < budget_bytes ? granted : claim.most_bytes();
  ram.CapBudget(most_bytes, claim.Explain(most_bytes), most_bytes < claim.most_bytes());
}

// Memory outside the pool, with a buffer of its own.
struct SharedPages {
  ~SharedPages() {
    buffer.reset();
    UnmapPages(pages);
  }
  std::span<std::byte> pages;
  std::optional<ResidentBuffer> buffer;
};

class MetalGpu final : public gpu::Gpu {
 public:
  MetalGpu(std::shared_ptr<const Pipelines> pipelines, MemoryPool& ram)
      : queue_(std::make_shared<KernelQueue>(std::move(pipelines))),
        residency_(std::make_shared<Residency>(queue_)),
        ram_(ram) {
    auto allocator = std::make_unique<BlockAllocator>(residency_);
    allocator_ = allocator.get();
    ram.ReplaceAllocator(std::move(allocator));
    CapToWorkingSet(ram, residency_->claim());
  }
  ~MetalGpu() override { queue_->Drain(); }

  Traits Describe() const override {
    return {.description = fmt::format("metal ({}{})", queue_->adapter().name,
                                       queue_->build() == Build::kFlushing ? ", flushing" : ""),
            .pins_ram = true,
            .driver_ram_bytes = 32 * kMiB};
  }

  MemoryPool& pool() const override { return ram_; }
  // An allowance for command buffers, the kernels' code and their spilled registers.
  size_t DriverBytes() const override { return 64 * kMiB; }

  uint64_t AddressOf(const void* data) const override {
    return data == nullptr ? 0 : allocator_->AddressOf(data);
  }

  gpu::SharedBuffer AllocateShared(size_t bytes) override {
    const auto shared = std::make_shared<SharedPages>();
    shared->pages = MapPages(allocator_->Footprint(bytes));
    if (shared->pages.empty())
      Fail(ErrorKind::kOutOfMemory, "the system refused {} for the GPU", FormatBytes(bytes));
    const uint64_t address = shared->buffer.emplace(residency_, shared->pages).address();
    return {{shared, shared->pages.data()}, address};
  }

  void Dispatch(gpu::Kernel kernel, const gpu::Grid& grid,
                std::span<const std::byte> arguments) override {
    queue_->Dispatch(kernel, grid, arguments);
  }

  std::shared_ptr<Fence> Submit() override {
    return std::make_shared<gpu::BatchFence<KernelQueue>>(queue_);
  }

  void Upload(std::span<const UploadPart> parts) override {
    for (const UploadPart& part : parts) std::ranges::copy(part.from, part.to);
  }

 private:
  std::shared_ptr<KernelQueue> queue_;
  std::shared_ptr<Residency> residency_;  // Shared with the pool, which may outlive the Gpu.
  MemoryPool& ram_;
  BlockAllocator* allocator_ = nullptr;
};

}  // namespace

std::shared_ptr<const Pipelines> CompileKernels(const Adapter& adapter) {
  for (const Build build : {Build::kPlain, Build::kFlushing}) {
    const auto pipelines = std::make_shared<Pipelines>(adapter, build);
    Memory unused;
    if (MetalGpu probe(pipelines, unused.ram()); !gpu::HasExactPrimitives(probe)) continue;
    pipelines->CompileTheRest();
    return pipelines;
  }
  Fail(ErrorKind::kDevice,
       "{} does not round as the CPU does; use --device cpu, and please send us what `deltafin "
       "report` prints",
       adapter.name);
}

std::unique_ptr<gpu::Gpu> OpenGpu(std::shared_ptr<const Pipelines> pipelines,
                                  const BackendOptions& options) {
  return std::make_unique<MetalGpu>(std::move(pipelines), options.memory->ram());
}

}  // namespace deltafin::metal
