#include "plan/nominal_backend.h"

#include <algorithm>
#include <utility>

#include "base/sizes.h"

namespace deltafin::plan {
namespace {

constexpr size_t kMostGrainBytes = 16 * kKiB;

// Counts in another machine's pages. Loading reads norms and biases, so the memory must exist.
class NominalAllocator final : public Allocator {
 public:
  explicit NominalAllocator(size_t page_bytes) : page_bytes_(page_bytes) {}

  std::byte* Allocate(size_t bytes) override { return pages_->Allocate(bytes); }
  void Free(std::byte* data, size_t bytes) override { pages_->Free(data, bytes); }
  size_t Footprint(size_t bytes) const override {
    // A GPU's driver packs small allocations into its large pages.
    return RoundUp(bytes,
                   bytes > page_bytes_ ? page_bytes_ : std::min(page_bytes_, kMostGrainBytes));
  }

 private:
  size_t page_bytes_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
};

Traits TraitsOf(const Processor& processor) {
  const bool is_gpu = processor.kind != Processor::Kind::kCpu;
  return {.description = processor.name,
          .is_asynchronous = is_gpu,
          .prefers_large_batches = is_gpu,
          .vram_is_from_ram = processor.kind == Processor::Kind::kVramFromRam,
          .weight_alignment = is_gpu ? kDeviceAlignment : 1};
}

size_t VramBudget(const Processor& processor, const MemoryPool& ram) {
  return processor.vram_bytes > 0 ? processor.vram_bytes : DefaultVramOutOfRam(ram.spare_bytes());
}

MemoryPool& MakePool(const Processor& processor, Memory& memory) {
  if (!processor.has_vram()) return memory.ram();
  MemoryPool& vram = memory.AddVram(VramBudget(processor, memory.ram()),
                                    std::make_unique<NominalAllocator>(processor.page_bytes));
  vram.AllowOverdraft();
  return vram;
}

class NominalBackend final : public Backend {
 public:
  NominalBackend(const Processor& processor, const std::shared_ptr<Memory>& memory)
      : Backend(TraitsOf(processor), memory, MakePool(processor, *memory)),
        reserved_(pool().Reserve(processor.reserved_bytes, "the GPU's driver and scratch memory")) {
    if (traits().vram_is_from_ram)
      share_of_ram_ = ram().Reserve(pool().budget_bytes(), "the GPU's share, --vram");
  }

  // NOLINTBEGIN(readability-named-parameter)
  void Upload(std::span<const UploadPart>) override {}
  std::shared_ptr<Fence> Submit() override { return nullptr; }
  void Write(std::span<const float>, Rows) override {}
  void Read(Rows, std::span<float>) override {}
  void Map(const MapOp&, Rows, Rows) override {}
  void RmsNorm(Rows, const float*, float, Rows) override {}
  void LayerNorm(Rows, const float*, const float*, float, Rows) override {}
  void ApplyRope(Rows, size_t, Rows) override {}
  void MixResiduals(std::span<const Rows>, const float*, float, Rows) override {}
  void MatMulByHeads(const WeightView&, const HeadSlices&, Rows, Rows) override {}
  void RunExperts(const Activation&, std::span<const ExpertJob>, size_t, Rows, Rows) override {}
  void DecodeExperts(std::span<const CodedExpert>, std::byte*) override {}
  void SumExperts(Rows, std::span<const float>, Rows) override {}
  void RunKda(const KdaShape&, const KdaWeights&, const KdaInputs&, float*, Rows) override {}
  void AbsorbQueries(const MlaShape&, const WeightView&, Rows, Rows) override {}
  void Attend(const MlaShape&, Rows, size_t, std::span<const float* const>, Rows) override {}
  void ScorePositions(const MlaShape&, Rows, Rows, size_t, std::span<const float* const>,
                      Rows) override {}
  void ChoosePositions(Rows, size_t, Rows) override {}
  void AttendToChosen(const MlaShape&, Rows, Rows, std::span<const float* const>, Rows) override {}
  void AttendToAll(size_t, Rows, Rows, Rows, Rows) override {}
  // NOLINTEND(readability-named-parameter)

 private:
  Buffer reserved_;
  Buffer share_of_ram_;
};

}  // namespace

std::unique_ptr<Backend> MakeNominalBackend(const Machine& machine) {
  const auto memory = std::make_shared<Memory>(machine.ram_bytes);
  MemoryPool& ram = memory->ram();
  const Processor& last = machine.processors.back();
  ram.ReplaceAllocator(std::make_unique<NominalAllocator>(last.has_vram() ? Processor().page_bytes
                                                                          : last.page_bytes));
  ram.AllowOverdraft();  // The LoadedModel checks all needs at once.
  std::unique_ptr<Backend> first;
  for (const Processor& processor : machine.processors) {
    ram.CapBudget(processor.most_ram_bytes, "the GPU can use no more");
    auto backend = std::make_unique<NominalBackend>(processor, memory);
    if (first) {
      first->AddPartner(std::move(backend));
    } else {
      first = std::move(backend);
    }
  }
  return first;
}

}  // namespace deltafin::plan
