// The CPU back end dressed as a GPU: it has a memory of its own, and runs its operations late, on
// another thread. So the uploads and fences of the layers above are tested where there is no GPU.

#include "compute/emulated/emulated_device.h"

#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/sizes.h"
#include "base/threads/work_queue.h"
#include "compute/cpu/cpu_backend.h"

namespace deltafin {
namespace {

class QueueFence final : public Fence {
 public:
  explicit QueueFence(WorkQueue& queue) {
    const auto reached = std::make_shared<std::promise<void>>();
    reached_ = reached->get_future().share();
    queue.Post([reached] { reached->set_value(); });
  }
  void Wait() override { std::shared_future(reached_).wait(); }

 private:
  std::shared_future<void> reached_;
};

class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(WorkQueue& queue) : queue_(queue) {}
  std::byte* Allocate(size_t bytes) override {
    std::byte* data = pages_->Allocate(bytes);
    std::fill_n(data, bytes, std::byte{0xFF});  // NaN, for whoever counts on zeros.
    return data;
  }
  void Free(std::byte* data, size_t bytes) override {
    QueueFence(queue_).Wait();
    pages_->Free(data, bytes);
  }
  size_t Footprint(size_t bytes) const override { return pages_->Footprint(bytes); }

 private:
  WorkQueue& queue_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
};

template <typename Value>
std::vector<std::remove_const_t<Value>> Own(std::span<Value> values) {
  return {values.begin(), values.end()};
}

class EmulatedDevice final : public Backend {
 public:
  EmulatedDevice(const BackendOptions& options, size_t vram_bytes, bool is_unified)
      : cpu_(MakeCpuBackend(options)),
        memory_("--vram", vram_bytes, std::make_unique<DeviceAllocator>(queue_)),
        host_memory_("--ram", options.ram_bytes, MakePageAllocator()),
        is_unified_(is_unified) {}

  std::string Describe() const override { return "emulated device"; }
  std::string Arithmetic() const override { return cpu_->Arithmetic(); }
  MemoryPool& memory() override { return memory_; }
  MemoryPool& host_memory() override { return host_memory_; }
  bool has_unified_memory() const override { return is_unified_; }

  void Upload(std::span<const UploadPart> parts) override {
    for (const UploadPart& part : parts) {
      DELTAFIN_ASSERT(reinterpret_cast<uintptr_t>(part.to) % kDeviceAlignment == 0);
      std::ranges::copy(part.from, part.to);
    }
  }
  std::shared_ptr<Fence> InsertFence() override { return std::make_shared<QueueFence>(queue_); }

  void Write(std::span<const float> from, Rows to) override {
    Later(&Backend::Write, Own(from), to);
  }
  void Read(Rows from, std::span<float> to) override {
    Later(&Backend::Read, from, to);
    InsertFence()->Wait();
  }
  void Copy(Rows from, Rows to) override { Later(&Backend::Copy, from, to); }
  void Zero(Rows rows) override { Later(&Backend::Zero, rows); }
  void RoundToBf16(Rows from, Rows to) override { Later(&Backend::RoundToBf16, from, to); }
  void Add(Rows x, Rows sum) override { Later(&Backend::Add, x, sum); }
  void GateWithSigmoid(Rows gate, Rows x) override { Later(&Backend::GateWithSigmoid, gate, x); }
  void Activate(const Activation& activation, Rows gate, Rows up) override {
    Later(&Backend::Activate, activation, gate, up);
  }
  void ApplyGelu(Gelu kind, Rows x) override { Later(&Backend::ApplyGelu, kind, x); }
  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    Later(&Backend::AttendToAll, head_dim, queries, keys, values, out);
  }
  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    Later(&Backend::RmsNorm, x, weight, eps, out);
  }
  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    Later(&Backend::ApplyRope, cos_sin, head_dim, x);
  }
  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    Later(&Backend::MixResiduals, Own(candidates), probe, eps, out);
  }
  void MatMul(const WeightView& weights, Rows x, Rows out) override {
    Later(&Backend::MatMul, weights, x, out);
  }
  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    Later(&Backend::RunKda, shape, weights, inputs, state, out);
  }
  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    Later(&Backend::AbsorbQueries, shape, expansion, queries, out);
  }
  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    Later(&Backend::Attend, shape, absorbed_queries, first_position, Own(blocks), out);
  }
  void ExpandValues(const MlaShape& shape, const WeightView& expansion, Rows latents,
                    Rows out) override {
    Later(&Backend::ExpandValues, shape, expansion, latents, out);
  }
  void Route(const RouterShape& shape, Rows logits, const float* bias, std::span<uint32_t> experts,
             std::span<float> weights) override {
    Later(&Backend::Route, shape, logits, bias, experts, weights);
    InsertFence()->Wait();
  }
  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    const auto choices = std::make_shared<std::vector<std::vector<uint32_t>>>();
    std::vector<ExpertJob> owned = Own(jobs);
    for (ExpertJob& job : owned) job.choices = choices->emplace_back(Own(job.choices));
    Later(&Backend::RunExperts, activation, owned, top_k, x, out);
    queue_.Post([choices] {});  // Keeps them until then.
  }
  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    Later(&Backend::SumExperts, outputs, Own(weights), out);
  }

 private:
  template <typename Operation, typename... Args>
  void Later(Operation operation, const Args&... args) {
    constexpr size_t kCallsBetweenStalls = 97;
    const bool stalls = ++calls_ % kCallsBetweenStalls == 0;
    queue_.Post([=, cpu = cpu_.get()] {
      if (stalls) std::this_thread::sleep_for(std::chrono::microseconds(500));
      (cpu->*operation)(args...);
    });
  }

  std::unique_ptr<Backend> cpu_;
  WorkQueue queue_;
  MemoryPool memory_;
  MemoryPool host_memory_;
  bool is_unified_;
  size_t calls_ = 0;
};

}  // namespace

TestBackend EmulatedBackend() {
  return {"EmulatedDevice", [](const BackendOptions& options) {
            return std::make_unique<EmulatedDevice>(options, 8 * kGiB, false);
          }};
}

std::unique_ptr<Backend> MakeUnifiedDevice(const BackendOptions& options) {
  return std::make_unique<EmulatedDevice>(
      options, options.vram_bytes > 0 ? options.vram_bytes : kOpenBudget, true);
}

}  // namespace deltafin
