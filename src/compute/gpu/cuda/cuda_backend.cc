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

namespace deltafin::cuda {
namespace {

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

Traits TraitsOf(int device) {
  cudaDeviceProp properties;
  Check(cudaGetDeviceProperties(&properties, device), "reporting its name");
  const std::string name = static_cast<const char*>(properties.name);
  return {.description = fmt::format("cuda ({})", name),
          .is_asynchronous = true,
          .prefers_large_batches = true,
          .pins_ram = true,
          .weight_alignment = kDeviceAlignment,
          .driver_ram_bytes = 120 * kMiB};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const BackendOptions& options, std::shared_ptr<const Stream> stream, MemoryPool& pool)
      : Backend(TraitsOf(stream->device()), options.memory, pool),
        stream_(std::move(stream)),
        finished_(stream_->device()),
        driver_share_(ReserveDriverShare(ScratchBytes(options.widest_row))),
        scratch_(pool.Allocate(ScratchBytes(options.widest_row), "the GPU's scratch memory")),
        ring_(*stream_, ram(), pool),
        multiplier_(*stream_, ring_, scratch()),
        uploader_(stream_->device()) {}

  void Upload(std::span<const UploadPart> parts) override { uploader_.Upload(parts); }

  std::shared_ptr<Fence> Submit() override {
    auto fence = std::make_shared<Event>(stream_->device());
    fence->Record(*stream_);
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

  void Map(const MapOp& op, Rows in, Rows out) override { cuda::Map(stream_->Use(), op, in, out); }

  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    cuda::RmsNorm(stream_->Use(), x, weight, eps, out);
  }

  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    cuda::ApplyRope(stream_->Use(), cos_sin, head_dim, x);
  }

  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    const Rows* sent = Send(candidates);
    cuda::MixResiduals(stream_->Use(), sent, candidates.size(), probe, eps, out);
  }

  void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                     Rows out) override {
    multiplier_.MatMul(weights, heads, x, out);
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    cuda::RunKda(stream_->Use(), scratch(), shape, weights, inputs, state, out);
  }

  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    cuda::AbsorbQueries(stream_->Use(), shape, expansion, queries, out);
  }

  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    DELTAFIN_ASSERT(first_position + out.count <= blocks.size() * kCacheBlockPositions);
    const float* const* sent = Send(blocks);
    cuda::Attend(stream_->Use(), scratch(), shape, absorbed_queries, first_position, sent, out);
  }

  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    cuda::AttendToAll(stream_->Use(), head_dim, queries, keys, values, out);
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
      cuda::SumExperts(stream_->Use(), outputs.Slice(first * top_k, rows * top_k), sent, top_k,
                       out.Slice(first, rows));
    }
  }

 private:
  // Too small a VRAM budget is refused once, with all that the back end itself needs.
  Buffer ReserveDriverShare(size_t scratch_bytes) {
    const char* purpose = "the GPU's driver and scratch memory";
    const size_t driver_bytes = DriverBytes(stream_->device(), works_in_ram());
    if (!works_in_ram()) {
      pool().RequireSpare(
          driver_bytes + pool().Footprint(scratch_bytes) + pool().Footprint(StagingRing::kBytes),
          purpose);
    }
    return pool().Reserve(driver_bytes, purpose);
  }

  std::span<std::byte> scratch() const { return {scratch_.data(), scratch_.size()}; }

  template <typename T>
  const T* Send(std::span<const T> values) {
    const T* sent = ring_.Stage(values);
    ring_.Send();
    return sent;
  }

  void Finish() {
    finished_.Record(*stream_);
    finished_.Wait();
  }

  std::shared_ptr<const Stream> stream_;  // Shared with the pools, which may outlive the back end.
  Event finished_;
  Buffer driver_share_;
  Buffer scratch_;
  StagingRing ring_;
  Multiplier multiplier_;
  Uploader uploader_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const BackendOptions& options, int device, bool works_in_ram) {
  const auto stream = std::make_shared<const Stream>(device);
  MemoryPool& pool = works_in_ram ? ShareRam(*options.memory, stream)
                                  : AddVram(*options.memory, stream, options.vram_bytes);
  return std::make_unique<CudaBackend>(options, stream, pool);
}

}  // namespace deltafin::cuda
