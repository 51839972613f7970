// The CPU back end. Its operations have finished when they return.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/strings.h"
#include "compute/arithmetic/reference.h"
#include "compute/arithmetic/scalar.h"
#include "compute/cpu/context.h"
#include "compute/cpu/indexer.h"
#include "compute/cpu/latent_attention.h"
#include "compute/cpu/products.h"
#include "compute/devices.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

// The least that any operation needs is about kHeadGroup of the widest rows and one block's
// attention scores. The rest lets more rows, or more threads, go at once.
size_t ScratchValues(size_t widest_row) {
  return 4 * cpu::kHeadGroup * (widest_row + kCacheBlockPositions);
}

size_t DecodedBytes(const BackendOptions& options) {
  return options.threads * cpu::DecodedGroups(options.widest_row) * (kGroupValueBytes + 1);
}

const StreamCoder& CoderFor(std::string_view target) {
  const auto found = std::ranges::find(RunnableCoders(), target, &StreamCoder::target);
  DELTAFIN_ASSERT(found != RunnableCoders().end());
  return *found;
}

uint32_t PairOfBf16(float first, float second) {
  constexpr uint32_t kNan = 0x7FC0;
  const auto round = [](float value) { return std::isnan(value) ? kNan : FloatToBf16(value); };
  return round(first) | round(second) << 16;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendOptions& options, const VectorTarget<cpu::Kernels>& target)
      : Backend({.description =
                     fmt::format("cpu ({}, {})", target.name, Counted(options.threads, "thread"))},
                options.memory, options.memory->ram()),
        kernels_(*target.table),
        scratch_(pool().Allocate(ScratchValues(options.widest_row) * sizeof(float),
                                 "the CPU's scratch memory")),
        product_scratch_(pool().Allocate(
            options.threads * cpu::ProductScratchValues(options.widest_row) * sizeof(float),
            "the threads' scratch memory")),
        decoded_(pool().Allocate(DecodedBytes(options), "the threads' decoded weights")),
        stacks_(pool().Reserve(options.threads * cpu::kKernelStackBytes, "the threads")),
        threads_(options.threads, Idling::kSpin, Seating::kSeated),
        context_{kernels_,
                 CoderFor(target.name),
                 threads_,
                 {scratch_.floats(), ScratchValues(options.widest_row)},
                 {product_scratch_.floats(),
                  options.threads * cpu::ProductScratchValues(options.widest_row)},
                 {decoded_.data(), DecodedBytes(options)}} {}

  void Upload(std::span<const UploadPart> parts) override {
    for (const UploadPart& part : parts) std::ranges::copy(part.from, part.to);
  }

  std::shared_ptr<Fence> Submit() override { return nullptr; }

  void Write(std::span<const float> from, Rows to) override {
    DELTAFIN_ASSERT(from.size() == to.count * to.width);
    context_.ForEachRow(to.count, to.width, [&](size_t row) {
      std::copy_n(from.data() + row * to.width, to.width, to.row(row));
    });
  }

  void Read(Rows from, std::span<float> to) override {
    DELTAFIN_ASSERT(to.size() == from.count * from.width);
    Copy(from, Rows::Dense(to.data(), from.count, from.width));
  }

  void Map(const MapOp& op, Rows in, Rows out) override {
    context_.ForEachRow(out.count, in.width,
                        [&](size_t row) { MapRow(op, in.row(row), out.width, out.row(row)); });
  }

  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    context_.ForEachRow(x.count, x.width, [&](size_t row) {
      kernels_.rms_norm(x.row(row), weight, eps, x.width, out.row(row));
    });
  }

  void LayerNorm(Rows x, const float* weight, const float* bias, float eps, Rows out) override {
    context_.ForEachRow(x.count, x.width, [&](size_t row) {
      kernels_.layer_norm(x.row(row), weight, bias, eps, x.width, out.row(row));
    });
  }

  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    DELTAFIN_ASSERT(cos_sin.width % kWidthStep == 0);
    context_.ForEachRow(x.count, x.width, [&](size_t row) {
      for (size_t end = head_dim; end <= x.width; end += head_dim) {
        kernels_.rotate_pairs(cos_sin.row(row), cos_sin.width, x.row(row) + end - cos_sin.width);
      }
    });
  }

  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    context_.ForEachRow(out.count, candidates.size() * out.width, [&](size_t row) {
      std::vector<float> shares;
      shares.reserve(candidates.size());
      float peak = -std::numeric_limits<float>::infinity();
      for (const Rows& candidate : candidates) {
        const float* c = candidate.row(row);
        const float factor =
            scalar::InverseRms(kernels_.dot(c, c, out.width), static_cast<float>(out.width), eps);
        shares.push_back(scalar::Mul(kernels_.dot(probe, c, out.width), factor));
        peak = scalar::Larger(peak, shares.back());
      }
      float total = 0;
      for (float& share : shares) {
        share = scalar::Exponentiate(scalar::Sub(share, peak));
        total = scalar::Add(total, share);
      }
      for (size_t i = 0; i < candidates.size(); ++i) {
        (i == 0 ? kernels_.scale : kernels_.add_scaled)(
            scalar::Divide(shares[i], total), candidates[i].row(row), out.width, out.row(row));
      }
    });
  }

  void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                     Rows out) override {
    DELTAFIN_ASSERT(x.width == heads.count * weights.shape.cols && x.count == out.count);
    cpu::MatMul(context_, weights, heads, x, out);
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    DELTAFIN_ASSERT(shape.head_dim % kWidthStep == 0);
    const size_t work = 8 * out.count * shape.head_dim * shape.head_dim;
    context_.ForEachWithScratch(shape.heads, work, cpu::kKdaScratchPerChannel * shape.head_dim,
                                [&](size_t head, float* scratch) {
                                  kernels_.run_kda_head(shape, weights, inputs, head, state,
                                                        scratch, out);
                                });
  }

  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    DELTAFIN_ASSERT(expansion.shape.encoding != Encoding::kMxfp4);
    cpu::AbsorbQueries(context_, shape, expansion, queries, out);
  }

  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    DELTAFIN_ASSERT(shape.latent_dim % kWidthStep == 0);
    cpu::Attend(context_, shape, absorbed_queries, first_position, blocks, out);
  }

  void ScorePositions(const MlaShape& shape, Rows queries, Rows gates, size_t first_position,
                      std::span<const float* const> blocks, Rows scores) override {
    DELTAFIN_ASSERT(shape.indexer.head_dim % kWidthStep == 0);
    cpu::ScorePositions(context_, shape, queries, gates, first_position, blocks, scores);
  }

  void ChoosePositions(Rows scores, size_t first_position, Rows chosen) override {
    cpu::ChoosePositions(context_, scores, first_position, chosen);
  }

  void AttendToChosen(const MlaShape& shape, Rows absorbed_queries, Rows chosen,
                      std::span<const float* const> blocks, Rows out) override {
    DELTAFIN_ASSERT(shape.latent_dim % kWidthStep == 0);
    cpu::AttendToChosen(context_, shape, absorbed_queries, chosen, blocks, out);
  }

  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    cpu::AttendToAll(context_, head_dim, queries, keys, values, out);
  }

  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    cpu::RunExperts(context_, activation, jobs, top_k, x, out);
  }

  void DecodeExperts(std::span<const CodedExpert> experts, std::byte* plain) override {
    cpu::DecodeExperts(context_, experts, plain);
  }

  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    const size_t top_k = outputs.count / out.count;
    DELTAFIN_ASSERT(weights.size() == outputs.count && outputs.count == out.count * top_k);
    context_.ForEachRow(out.count, top_k * out.width, [&](size_t row) {
      const size_t first = row * top_k;
      kernels_.scale(weights[first], outputs.row(first), out.width, out.row(row));
      for (size_t choice = first + 1; choice < first + top_k; ++choice) {
        kernels_.add_scaled(weights[choice], outputs.row(choice), out.width, out.row(row));
      }
    });
  }

 private:
  void MapRow(const MapOp& op, const float* in, size_t width, float* out) const {
    switch (op.kind) {
      case MapOp::Kind::kCopy:
        std::copy_n(in, width, out);
        return;
      case MapOp::Kind::kZero:
        std::fill_n(out, width, 0.0f);
        return;
      case MapOp::Kind::kRoundToBf16:
        for (size_t i = 0; i < width; ++i) {
          const uint32_t pair = PairOfBf16(in[2 * i], in[2 * i + 1]);
          std::memcpy(out + i, &pair, sizeof pair);
        }
        return;
      case MapOp::Kind::kAdd:
        return kernels_.add(in, width, out);
      case MapOp::Kind::kSigmoid:
        return kernels_.sigmoid(out, width);
      case MapOp::Kind::kGate:
        return kernels_.gate_with_sigmoid(in, width, out);
      case MapOp::Kind::kActivate:
        return kernels_.activate(op.activation, out, in, width);
      case MapOp::Kind::kGelu:
        return kernels_.gelu(op.gelu, out, width);
    }
  }

  const cpu::Kernels& kernels_;
  Buffer scratch_;
  Buffer product_scratch_;
  Buffer decoded_;
  Buffer stacks_;
  ThreadPool threads_;
  cpu::Context context_;
};

std::unique_ptr<Backend> MakeCpuBackend(const Device& device, const BackendOptions& options) {
  for (const auto& target : cpu::RunnableKernels()) {
    if (device.cpu_target.empty() || device.cpu_target == target.name) {
      return std::make_unique<CpuBackend>(options, target);
    }
  }
  if (device.cpu_target.empty() || device.cpu_target == kScalarTarget) {
    return MakeReferenceBackend(options);
  }
  Fail(ErrorKind::kUsage, "this machine has no CPU target \"{}\"; choose one of {}",
       device.cpu_target, fmt::join(CpuTargets(), ", "));
}

}  // namespace

std::vector<std::string> CpuTargets() {
  std::vector<std::string> names;
  for (const auto& target : cpu::RunnableKernels()) names.emplace_back(target.name);
  names.emplace_back(kScalarTarget);
  return names;
}

namespace cpu {
extern const Driver kDriver = {.name = "cpu", .title = "CPU", .make = MakeCpuBackend};
}

}  // namespace deltafin
