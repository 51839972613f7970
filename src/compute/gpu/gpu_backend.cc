// The back end of every GPU.

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "base/sizes.h"
#include "base/stopwatch.h"
#include "compute/gpu/attention.h"
#include "compute/gpu/decoding.h"
#include "compute/gpu/experts.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/indexer.h"
#include "compute/gpu/link_pace.h"
#include "compute/gpu/products.h"
#include "compute/gpu/rowwise.h"

namespace deltafin::gpu {
namespace {

// For K3, enough for an attention matrix in BF16 and a batch of its inputs. A slab of fewer rows
// would leave a large GPU partly idle. Twice as much speeds up a prompt's experts by a tenth, which
// is worth the room where VRAM is plentiful.
size_t ScratchBytes(const Backend& backend, size_t widest_row) {
  const bool is_roomy = !backend.works_in_ram() && backend.pool().budget_bytes() >= 32 * kGiB;
  return std::max(8 * kMiB, (is_roomy ? 8 : 4) * kKiB * widest_row);
}

Traits TraitsOf(const Gpu& gpu) {
  Traits traits = gpu.Describe();
  traits.is_asynchronous = true;
  traits.prefers_large_batches = true;
  traits.weight_alignment = kDeviceAlignment;
  return traits;
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::unique_ptr<Gpu> gpu, const BackendOptions& options)
      : Backend(TraitsOf(*gpu), options.memory, gpu->pool()),
        gpu_(std::move(gpu)),
        driver_share_(ReserveDriverShare(ScratchBytes(*this, options.widest_row))),
        scratch_(
            pool().Allocate(ScratchBytes(*this, options.widest_row), "the GPU's scratch memory")),
        ring_(*gpu_, ram()) {
    if (options.link_bytes_s > 0) pace_.emplace(options.link_bytes_s);
  }

  // The real copy runs within the emulated one, so only the slower of the two counts.
  void Upload(std::span<const UploadPart> parts) override {
    PinSources(parts);
    if (!pace_) return gpu_->Upload(parts);
    size_t bytes = 0;
    for (const UploadPart& part : parts) bytes += part.from.size();
    const double until_s = pace_->Begin(bytes, clock_.seconds());
    gpu_->Upload(parts);  // A GPU that throws is lost, and its pace no longer matters.
    std::this_thread::sleep_for(std::chrono::duration<double>(until_s - clock_.seconds()));
    pace_->End(clock_.seconds());
  }

  std::shared_ptr<Fence> Submit() override { return gpu_->Submit(); }

  void Write(std::span<const float> from, Rows to) override { gpu::Write(MakeContext(), from, to); }

  void Read(Rows from, std::span<float> to) override { gpu::Read(MakeContext(), from, to); }

  void Map(const MapOp& op, Rows in, Rows out) override { gpu::Map(MakeContext(), op, in, out); }

  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    const Context context = MakeContext();
    Normalize(context, {.x = context.At(x),
                        .result = context.At(out),
                        .weight = context.At(weight),
                        .tokens = Narrow(x.count),
                        .vectors = 1,
                        .width = Narrow(x.width),
                        .eps = eps});
  }

  void LayerNorm(Rows x, const float* weight, const float* bias, float eps, Rows out) override {
    gpu::LayerNorm(MakeContext(), x, weight, bias, eps, out);
  }

  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    gpu::ApplyRope(MakeContext(), cos_sin, head_dim, x);
  }

  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    gpu::MixResiduals(MakeContext(), candidates, probe, eps, out);
  }

  void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                     Rows out) override {
    gpu::MatMul(MakeContext(), weights, heads, x, out);
  }

  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    gpu::RunExperts(MakeContext(), activation, jobs, top_k, x, out);
  }

  void DecodeExperts(std::span<const CodedExpert> experts, std::byte* plain) override {
    gpu::DecodeExperts(MakeContext(), experts, plain);
  }

  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    gpu::SumExperts(MakeContext(), outputs, weights, out);
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    gpu::RunKda(MakeContext(), shape, weights, inputs, state, out);
  }

  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    gpu::AbsorbQueries(MakeContext(), shape, expansion, queries, out);
  }

  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    gpu::Attend(MakeContext(), shape, absorbed_queries, first_position, blocks, out);
  }

  void ScorePositions(const MlaShape& shape, Rows queries, Rows gates, size_t first_position,
                      std::span<const float* const> blocks, Rows scores) override {
    gpu::ScorePositions(MakeContext(), shape, queries, gates, first_position, blocks, scores);
  }

  void ChoosePositions(Rows scores, size_t first_position, Rows chosen) override {
    gpu::ChoosePositions(MakeContext(), scores, first_position, chosen);
  }

  void AttendToChosen(const MlaShape& shape, Rows absorbed_queries, Rows chosen,
                      std::span<const float* const> blocks, Rows out) override {
    gpu::AttendToChosen(MakeContext(), shape, absorbed_queries, chosen, blocks, out);
  }

  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    gpu::AttendToAll(MakeContext(), head_dim, queries, keys, values, out);
  }

 private:
  Context MakeContext() {
    return {*gpu_, ring_, gpu_->AddressOf(scratch_.data()), scratch_.size()};
  }

  // A card's RAM is pinned only now. Its pages have by then been faulted in by the threads that
  // read into them, which is most of the work, and what is never uploaded is never pinned.
  void PinSources(std::span<const UploadPart> parts) {
    RamPinner* const pinner = gpu_->pinner();
    if (pinner == nullptr) return;
    for (const UploadPart& part : parts) memory()->Pin(*pinner, part.from.data());
  }

  // Too small a VRAM budget is refused once, with all that the back end itself needs.
  Buffer ReserveDriverShare(size_t scratch_bytes) {
    const char* purpose = "the GPU's driver and scratch memory";
    const size_t driver_bytes = gpu_->DriverBytes();
    if (!works_in_ram()) {
      pool().RequireSpare(
          driver_bytes + pool().Footprint(scratch_bytes) + pool().Footprint(StagingRing::kBytes),
          purpose);
    }
    return pool().Reserve(driver_bytes, purpose);
  }

  std::unique_ptr<Gpu> gpu_;
  Buffer driver_share_;
  Buffer scratch_;
  StagingRing ring_;
  Stopwatch clock_;
  std::optional<LinkPace> pace_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(std::unique_ptr<Gpu> gpu, const BackendOptions& options) {
  return std::make_unique<GpuBackend>(std::move(gpu), options);
}

}  // namespace deltafin::gpu
