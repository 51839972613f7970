#include "compute/gpu/cuda/cuda_backend.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "compute/gpu/cuda/kernels/attention.h"
#include "compute/gpu/cuda/kernels/kda.h"
#include "compute/gpu/cuda/kernels/rowwise.h"
#include "compute/gpu/cuda/memory.h"
#include "compute/gpu/cuda/multiplier.h"
#include "compute/gpu/cuda/runtime.h"
#include "compute/gpu/cuda/staging_ring.h"
#include "compute/gpu/cuda/uploader.h"

namespace deltafin {
namespace {

using cuda::StagingRing;

// Enough for a batch of a few hundred of the widest rows.
size_t ScratchBytes(size_t widest_row) { return std::max(16 * kMiB, 2 * kKiB * widest_row); }

// Cuts `rows` into pieces that fit the ring, and tells where each starts in a dense copy.
template <typename Visit>
void ForEachRingPiece(Rows rows, const Visit& visit) {
  constexpr size_t kMostValues = StagingRing::kSegmentBytes / sizeof(float);
  if (rows.width == 0) return;
  const size_t batch = std::max<size_t>(kMostValues / rows.width, 1);
  for (size_t row = 0; row < rows.count; row += batch) {
    for (size_t column = 0; column < rows.width; column += kMostValues) {
      visit(rows.Slice(row, std::min(batch, rows.count - row))
                .Columns(column, std::min(kMostValues, rows.width - column)),
            row * rows.width + column);
    }
  }
}

// Turns one row's scores into its weights.
void WeighChoices(const RouterShape& shape, std::span<float> scores) {
  float total = 0;
  for (const float score : scores) total += score;
  for (float& score : scores) {
    score = (shape.renormalize ? score / (total + 1e-20F) : score) * shape.scale;
  }
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const BackendOptions& options, int device, const cuda::VramBudget& vram)
      : stream_(device),
        finished_(device),
        memory_("--vram", vram.total_bytes, cuda::MakeDeviceAllocator(stream_)),
        host_memory_("--ram", options.ram_bytes, cuda::MakePinnedAllocator(device)),
        driver_share_(ReserveDriverShare(vram.driver_bytes, ScratchBytes(options.widest_row))),
        scratch_(memory_.Allocate(ScratchBytes(options.widest_row), "the GPU's scratch memory")),
        ring_(stream_, host_memory_, memory_),
        multiplier_(stream_, ring_, scratch()),
        uploader_(device),
        is_unified_(vram.is_unified) {}

  std::string Describe() const override { return fmt::format("cuda ({})", Arithmetic()); }

  std::string Arithmetic() const override {
    cudaDeviceProp properties;
    cuda::Check(cudaGetDeviceProperties(&properties, stream_.device()), "reporting its name");
    return static_cast<const char*>(properties.name);
  }

  MemoryPool& memory() override { return memory_; }
  MemoryPool& host_memory() override { return host_memory_; }
  bool has_unified_memory() const override { return is_unified_; }

  void Upload(std::span<const UploadPart> parts) override { uploader_.Upload(parts); }

  std::shared_ptr<Fence> InsertFence() override {
    auto fence = std::make_shared<cuda::Event>(stream_.device());
    fence->Record(stream_);
    return fence;
  }

  void Write(std::span<const float> from, Rows to) override {
    DELTAFIN_ASSERT(from.size() == to.count * to.width);
    ForEachRingPiece(to, [&](Rows piece, size_t start) {
      const size_t values = piece.count * piece.width;
      auto* staged = ring_.Borrow<float>(values);
      std::ranges::copy(from.subspan(start, values), staged);
      Copy(Rows::Dense(staged, piece.count, piece.width), piece);
    });
  }

  void Read(Rows from, std::span<float> to) override {
    DELTAFIN_ASSERT(to.size() == from.count * from.width);
    ForEachRingPiece(from, [&](Rows piece, size_t start) {
      const size_t values = piece.count * piece.width;
      auto* staged = ring_.Borrow<float>(values);
      Copy(piece, Rows::Dense(staged, piece.count, piece.width));
      Finish();
      std::copy_n(staged, values, &to[start]);
    });
  }

  void Copy(Rows from, Rows to) override { cuda::Copy(stream_.Use(), from, to); }
  void Zero(Rows rows) override { cuda::Zero(stream_.Use(), rows); }
  void RoundToBf16(Rows from, Rows to) override { cuda::RoundToBf16(stream_.Use(), from, to); }
  void Add(Rows x, Rows sum) override { cuda::Add(stream_.Use(), x, sum); }

  void GateWithSigmoid(Rows gate, Rows x) override {
    cuda::GateWithSigmoid(stream_.Use(), gate, x);
  }

  void Activate(const Activation& activation, Rows gate, Rows up) override {
    cuda::Activate(stream_.Use(), activation, gate, up);
  }

  void ApplyGelu(Gelu kind, Rows x) override { cuda::ApplyGelu(stream_.Use(), kind, x); }

  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    cuda::RmsNorm(stream_.Use(), x, weight, eps, out);
  }

  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    cuda::ApplyRope(stream_.Use(), cos_sin, head_dim, x);
  }

  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    const Rows* sent = Send(candidates);
    cuda::MixResiduals(stream_.Use(), sent, candidates.size(), probe, eps, out);
  }

  void MatMul(const WeightView& weights, Rows x, Rows out) override {
    multiplier_.MatMul(weights, x, out);
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    cuda::RunKda(stream_.Use(), scratch(), shape, weights, inputs, state, out);
  }

  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    cuda::AbsorbQueries(stream_.Use(), shape, expansion, queries, out);
  }

  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    DELTAFIN_ASSERT(first_position + out.count <= blocks.size() * kCacheBlockPositions);
    const float* const* sent = Send(blocks);
    cuda::Attend(stream_.Use(), scratch(), shape, absorbed_queries, first_position, sent, out);
  }

  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    cuda::AttendToAll(stream_.Use(), head_dim, queries, keys, values, out);
  }

  void ExpandValues(const MlaShape& shape, const WeightView& expansion, Rows latents,
                    Rows out) override {
    multiplier_.ExpandValues(shape, expansion, latents, out);
  }

  void Route(const RouterShape& shape, Rows logits, const float* bias, std::span<uint32_t> experts,
             std::span<float> weights) override {
    const size_t top_k = shape.top_k;
    DELTAFIN_ASSERT(experts.size() == logits.count * top_k && weights.size() == experts.size());
    const size_t batch = StagingRing::kSegmentBytes / (top_k * sizeof(cuda::Choice));
    for (size_t first = 0; first < logits.count; first += batch) {
      const size_t rows = std::min(batch, logits.count - first);
      auto* choices = ring_.Borrow<cuda::Choice>(rows * top_k);
      cuda::ChooseExperts(stream_.Use(), logits.Slice(first, rows), bias, top_k, choices);
      Finish();
      for (size_t i = 0; i < rows * top_k; ++i) {
        experts[first * top_k + i] = choices[i].expert;
        weights[first * top_k + i] = choices[i].score;
      }
    }
    for (size_t row = 0; row < logits.count; ++row) {
      WeighChoices(shape, weights.subspan(row * top_k, top_k));
    }
  }

  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    multiplier_.RunExperts(activation, jobs, top_k, x, out);
  }

  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    const size_t top_k = weights.size() / out.count;
    const size_t batch = StagingRing::kSegmentBytes / (top_k * sizeof(float));
    for (size_t first = 0; first < out.count; first += batch) {
      const size_t rows = std::min(batch, out.count - first);
      const float* sent = Send(weights.subspan(first * top_k, rows * top_k));
      cuda::SumExperts(stream_.Use(), outputs.Slice(first * top_k, rows * top_k), sent, top_k,
                       out.Slice(first, rows));
    }
  }

 private:
  // A budget that is too small is refused once, with all that the back end itself needs.
  Buffer ReserveDriverShare(size_t driver_bytes, size_t scratch_bytes) {
    const char* purpose = "the GPU's driver and scratch memory";
    const size_t needed_bytes =
        driver_bytes + memory_.Footprint(scratch_bytes) + memory_.Footprint(StagingRing::kBytes);
    if (needed_bytes > memory_.budget_bytes()) memory_.FailTooSmall(needed_bytes, purpose);
    return memory_.Reserve(driver_bytes, purpose);
  }

  std::span<std::byte> scratch() const { return {scratch_.data(), scratch_.size()}; }

  template <typename T>
  const T* Send(std::span<const T> values) {
    const T* sent = ring_.Stage(values);
    ring_.Send();
    return sent;
  }

  void Finish() {
    finished_.Record(stream_);
    finished_.Wait();
  }

  cuda::Stream stream_;
  cuda::Event finished_;
  MemoryPool memory_;
  MemoryPool host_memory_;
  Buffer driver_share_;
  Buffer scratch_;
  StagingRing ring_;
  cuda::Multiplier multiplier_;
  cuda::Uploader uploader_;
  bool is_unified_;
};

}  // namespace

std::unique_ptr<Backend> MakeCudaBackend(const BackendOptions& options, int device) {
  if (const auto reason = WhyCudaIsUnavailable(device)) Fail(ErrorKind::kDevice, "{}", *reason);
  return std::make_unique<CudaBackend>(options, device,
                                       cuda::SettleVramBudget(device, options.vram_bytes));
}

}  // namespace deltafin
