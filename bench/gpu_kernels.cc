// Rates of a GPU's heavy operations at K3's shapes, on random weights. The ceilings come from
// CUDA's first GPU, so DEVICE must be that card, through any host. Usage: gpu_kernels DEVICE
// [memory|spine|experts|kda|mla|layer|vision|small]...

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "compute/devices.h"
#include "compute/routing.h"
#include "measure/kernels/operation_workload.h"
#include "measure/synth/synth_values.h"

namespace deltafin {
namespace {

using measure::Region;

constexpr size_t kHidden = measure::kK3Hidden;
constexpr size_t kTopK = measure::kK3TopK;
constexpr size_t kExpertHidden = measure::kK3ExpertHidden;
constexpr MlaShape kMla = measure::kK3Mla;
constexpr size_t kMostRows = 4096;
constexpr std::pair<std::string_view, Encoding> kSpineEncodings[] = {
    {"BF16", Encoding::kBf16}, {"packed", Encoding::kPacked}, {"int8", Encoding::kInt8}};

void Require(cudaError_t status) { DELTAFIN_ASSERT(status == cudaSuccess); }

// The bytes a second that the driver's own copy reads and writes, at best.
double MeasureCopyRate() {
  constexpr size_t kBytes = kGiB;
  constexpr size_t kCopies = 8;
  void* memory = nullptr;
  Require(cudaMalloc(&memory, 2 * kBytes));
  double best = 0;
  for (int round = 0; round < 10; ++round) {
    const Stopwatch stopwatch;
    for (size_t i = 0; i < kCopies; ++i) {
      Require(cudaMemcpyAsync(static_cast<std::byte*>(memory) + kBytes, memory, kBytes,
                              cudaMemcpyDeviceToDevice));
    }
    Require(cudaDeviceSynchronize());
    best = std::max(best, 2 * kCopies * kBytes / stopwatch.seconds());
  }
  Require(cudaFree(memory));
  return best;
}

// F32 multiply-adds a second, if every lane made one in every cycle of the highest clock.
double NominalPeak() {
  const auto ask = [](cudaDeviceAttr attribute) {
    int value = 0;
    Require(cudaDeviceGetAttribute(&value, attribute, 0));
    return value;
  };
  const bool is_a100 =
      ask(cudaDevAttrComputeCapabilityMajor) == 8 && ask(cudaDevAttrComputeCapabilityMinor) == 0;
  return (is_a100 ? 64e3 : 128e3) * ask(cudaDevAttrMultiProcessorCount) * ask(cudaDevAttrClockRate);
}

class Benchmark {
 public:
  explicit Benchmark(const Device& device)
      : backend_(MakeBackend(device, {.widest_row = measure::kK3WidestRow})) {
    fmt::print("{}, random weights. A copy moves {:.0f} GB/s, and the peak is {:.0f} GMAC/s.\n",
               backend_->Describe(), copy_rate_ / 1e9, peak_ / 1e9);
    fmt::print("{:<34}{:>6}{:>11}{:>8}{:>9}{:>9}{:>9}\n", "operation", "rows", "us", "GB/s",
               "of copy", "GMAC/s", "of peak");
  }

  void Memory() {
    const Buffer pinned = backend_->ram().Allocate(kGiB, "the benchmark");
    std::fill_n(pinned.data(), kGiB, std::byte{1});
    const UploadPart first = {{pinned.data(), 1}, outputs_.Next(kGiB)};
    const Stopwatch stopwatch;
    backend_->Upload({&first, 1});  // It pins all of the buffer.
    Report("Pin", 0, stopwatch.seconds(), kGiB, 0);
    const UploadPart expert = {{pinned.data(), 17'547'264}, outputs_.Next(kGiB)};
    Report("Upload an expert", 0, Time([&] { backend_->Upload({&expert, 1}); }), expert.from.size(),
           0);
  }

  void Spine() {
    for (const auto& [name, encoding] : kSpineEncodings) MatMul(name, encoding);
  }

  void Experts() {
    for (const size_t rows : {1, 4, 8, 32, 64, 512}) {
      Report("RunExperts, 16 experts", rows,
             workload_.RunExperts(kTopK, kExpertHidden, rows, false));
      Report("RunExperts, 16 coded experts", rows,
             workload_.RunExperts(kTopK, kExpertHidden, rows, true));
    }
    Report("RunExperts, 1 expert", 1, workload_.RunExperts(1, kExpertHidden, 1, false));
    Report("RunExperts, 1 coded expert", 1, workload_.RunExperts(1, kExpertHidden, 1, true));
    Report("DecodeExperts, 1 expert", 0, workload_.DecodeExperts(1, kExpertHidden));
    Report("DecodeExperts, 16 experts", 0, workload_.DecodeExperts(kTopK, kExpertHidden));
  }

  void Kda() {
    for (const size_t rows : {size_t{1}, size_t{512}, kMostRows})
      Report("RunKda", rows, workload_.RunKda(measure::kK3Kda, rows));
  }

  void Mla() {
    for (const auto& [name, encoding] : kSpineEncodings) Expansion(name, encoding);
    for (const size_t positions : {256, 4096, 65536, 1048576}) Attend(1, positions);
    for (const size_t rows : {size_t{512}, kMostRows}) Attend(rows, rows);
  }

  // K3's attention layer against K3.1's, in decode and for a batch of a prompt.
  void Layer() {
    const auto compare = [&](CacheType type, size_t rows, size_t positions) {
      MlaShape shape = kMla;
      shape.cache_type = type;
      MlaLayer(shape, rows, positions);
      shape.indexer = measure::kK31Indexer;
      MlaLayer(shape, rows, positions);
    };
    for (const size_t positions : {4096, 16384, 131072, 1048576})
      compare(CacheType::kF32, 1, positions);
    compare(CacheType::kBf16, 1, 1048576);
    for (const size_t positions : {2304, 4096, 16384, 131072})
      compare(CacheType::kF32, 256, positions);
  }

  void Vision() {
    constexpr size_t kHeadDim = 128;
    constexpr size_t kWidth = 12 * kHeadDim;
    for (const size_t patches : {1024, 16384}) {
      const auto rows = [&] { return inputs_.NextRows(patches, kWidth); };
      const Rows out = outputs_.NextRows(patches, kWidth);
      Report("AttendToAll", patches,
             Time([&] { backend_->AttendToAll(kHeadDim, rows(), rows(), rows(), out); }),
             4 * patches * kWidth * sizeof(float), 2 * patches * patches * kWidth);
    }
  }

  void Small() {
    for (const size_t rows : {1, 512}) {
      std::vector<Rows> candidates(9);
      for (Rows& candidate : candidates) candidate = inputs_.NextRows(rows, kHidden);
      const float* vector = inputs_.NextFloats(kHidden);
      const Rows out = outputs_.NextRows(rows, kHidden);
      const size_t bytes = rows * kHidden * sizeof(float);
      Report("RmsNorm", rows, Time([&] { backend_->RmsNorm(candidates[0], vector, 1e-5F, out); }),
             2 * bytes, 0);
      Report("MixResiduals, 9 candidates", rows,
             Time([&] { backend_->MixResiduals(candidates, vector, 1e-5F, out); }), 10 * bytes, 0);

      constexpr RouterShape kRouter = {896, kTopK, true, 1};
      const Rows logits = inputs_.NextRows(rows, kRouter.experts);
      const std::vector<float> bias(kRouter.experts);
      Report("Route", rows, Time([&] { Route(*backend_, kRouter, logits, bias); }),
             rows * kRouter.experts * sizeof(float), 0);
    }
  }

 private:
  void MatMul(std::string_view name, Encoding encoding) {
    const auto run = [&](size_t outputs, size_t inputs, size_t rows,
                         double escapes_per_1024 = measure::kOrdinaryEscapes) {
      Report(fmt::format("MatMul {} {} x {}", name, outputs, inputs), rows,
             workload_.MatMul({encoding, outputs, inputs}, rows, escapes_per_1024));
    };
    for (const size_t outputs : {163840, 3584, 896, 128}) run(outputs, kHidden, 1);
    run(6144, kHidden, 1, measure::kSharedGateOrUpEscapes);
    for (const size_t inputs : {33792, 12288, 3584}) run(kHidden, inputs, 1);
    run(18432, 1536, 1);
    for (const size_t rows : {1, 4, 8, 16, 32, 64, 512, 4096}) run(12288, kHidden, rows);
    for (const size_t rows : {8, 512, 4096}) run(kHidden, 12288, rows);
    for (const size_t rows : {8, 512}) run(896, kHidden, rows);
    for (const size_t rows : {1, 8, 32, 512}) run(kHidden, 6144, rows, measure::kSharedDownEscapes);
  }

  void Expansion(std::string_view name, Encoding encoding) {
    MatrixShape shape = {encoding, kMla.heads * (kMla.key_dim + kMla.value_dim), kMla.latent_dim};
    const Buffer escapes = workload_.ScatterEscapes(shape, measure::kOrdinaryEscapes);
    for (const size_t rows : {1, 512}) {
      const Rows x = inputs_.NextRows(rows, kMla.heads * kMla.cache_dim());
      const Rows out = outputs_.NextRows(rows, x.width);
      const auto heads = [](Rows all, size_t dim) { return all.Columns(0, kMla.heads * dim); };
      const auto report = [&](std::string_view operation, const std::function<void()>& call) {
        // Each of the two operations uses half of the matrix.
        Report(fmt::format("{} {}", operation, name), rows, Time(call), 0.5 * shape.bytes(),
               0.5 * shape.rows * shape.cols * rows);
      };
      report("AbsorbQueries", [&] {
        backend_->AbsorbQueries(kMla, workload_.NextWeights(shape, escapes),
                                heads(x, kMla.query_dim()), out);
      });
      report("ExpandValues", [&] {
        backend_->ExpandValues(kMla, workload_.NextWeights(shape, escapes),
                               heads(x, kMla.latent_dim), heads(out, kMla.value_dim));
      });
    }
  }

  void Attend(size_t rows, size_t positions) {
    Report(fmt::format("Attend, {} positions", positions), rows,
           workload_.Attend(kMla, rows, positions));
  }

  // The operations of the model's MlaLayer for the last rows of `positions`, with BF16 weights.
  // Each stage is also timed alone, and then finds more of its data in the GPU's cache.
  void MlaLayer(const MlaShape& shape, size_t rows, size_t positions) {
    constexpr size_t kQueryRank = 1536;
    const IndexerShape& indexer = shape.indexer;
    const size_t first_position = positions - rows;
    std::vector<const float*> blocks(positions / kCacheBlockPositions);
    Region& cache = shape.cache_type == CacheType::kF32 ? inputs_ : workload_.bf16();
    for (auto& block : blocks) block = cache.NextFloats(kCacheBlockPositions * shape.cache_words());
    const Rows x = inputs_.NextRows(rows, kHidden);
    const float* norm = inputs_.NextFloats(kHidden);
    const auto take = [&](size_t width) { return outputs_.NextRows(rows, width); };
    const Rows low_rank = take(kQueryRank);
    const Rows queries = take(shape.heads * shape.query_dim());
    const Rows entries = take(shape.entry_dim());
    const Rows cached = take(shape.cache_words());
    const Rows index_queries = take(indexer.heads * indexer.head_dim);
    const Rows index_gates = take(indexer.heads);
    const Rows scores = take(positions);
    const Rows chosen = take(indexer.top_k);
    const Rows absorbed = take(shape.heads * shape.cache_dim());
    const Rows attended = take(shape.heads * shape.latent_dim);
    const Rows heads = take(shape.heads * shape.value_dim);
    const Rows gate = take(heads.width);
    const Rows out = take(kHidden);

    const MatrixShape expansion = {Encoding::kBf16, shape.heads * (shape.key_dim + shape.value_dim),
                                   shape.latent_dim};
    const auto project = [&](Rows from, Rows to) {
      backend_->MatMul(workload_.NextWeights({Encoding::kBf16, to.width, from.width}), from, to);
    };
    const auto project_in = [&] {
      project(x, low_rank);
      backend_->RmsNorm(low_rank, norm, 1e-6F, low_rank);
      project(low_rank, queries);
      project(x, entries.Columns(0, shape.cache_dim()));
      const Rows latents = entries.Columns(0, shape.latent_dim);
      backend_->RmsNorm(latents, norm, 1e-6F, latents);
      if (shape.is_sparse()) {
        const Rows keys = entries.Columns(shape.cache_dim(), indexer.head_dim);
        project(x, keys);
        backend_->LayerNorm(keys, norm, norm, 1e-5F, keys);
        project(low_rank, index_queries);
        project(x, index_gates);
      }
      backend_->Map(
          {shape.cache_type == CacheType::kF32 ? MapOp::Kind::kCopy : MapOp::Kind::kRoundToBf16},
          entries, cached);
      backend_->AbsorbQueries(shape, workload_.NextWeights(expansion), queries, absorbed);
    };
    const auto project_out = [&] {
      backend_->ExpandValues(shape, workload_.NextWeights(expansion), attended, heads);
      project(x, gate);
      backend_->GateWithSigmoid(gate, heads);
      project(heads, out);
    };
    const auto score = [&] {
      backend_->ScorePositions(shape, index_queries, index_gates, first_position, blocks, scores);
    };
    const auto choose = [&] { backend_->ChoosePositions(scores, first_position, chosen); };
    const auto attend = [&] {
      if (shape.is_sparse())
        return backend_->AttendToChosen(shape, absorbed, chosen, blocks, attended);
      backend_->Attend(shape, absorbed, first_position, blocks, attended);
    };

    const size_t value_bytes = shape.cache_type == CacheType::kF32 ? 4 : 2;
    const size_t seen = rows * positions - rows * (rows - 1) / 2;
    const size_t pairs = shape.is_sparse() ? rows * indexer.top_k : seen;
    std::vector<std::pair<std::string_view, measure::Operation>> stages = {
        {"projections before", {project_in}}};
    if (shape.is_sparse()) {
      stages.push_back({"ScorePositions",
                        {score, positions * indexer.head_dim * value_bytes,
                         seen * indexer.heads * indexer.head_dim}});
      stages.push_back({"ChoosePositions", {choose, seen * sizeof(float)}});
    }
    stages.push_back({shape.is_sparse() ? "AttendToChosen" : "Attend",
                      {attend, std::min(pairs, positions) * shape.cache_dim() * value_bytes,
                       pairs * shape.heads * (shape.cache_dim() + shape.latent_dim)}});
    stages.push_back({"projections after", {project_out}});
    const auto run_all = [&] {
      for (const auto& stage : stages) stage.second.queue();
    };
    Report(fmt::format("{} layer, {} {}", shape.is_sparse() ? "K3.1" : "K3", positions,
                       NameOf(shape.cache_type)),
           rows, {run_all});
    for (const auto& [name, stage] : stages) Report(fmt::format("  {}", name), rows, stage);
  }

  double Time(const std::function<void()>& call) { return workload_.Time(call, 0.01); }

  void Report(std::string_view name, size_t rows, const measure::Operation& operation) {
    Report(name, rows, Time(operation.queue), operation.bytes, operation.multiply_adds);
  }

  void Report(std::string_view name, size_t rows, double seconds, double bytes,
              double multiplies) const {
    fmt::print("{:<34}{:>6}{:>11.1f}{:>8.0f}{:>8.0f}%{:>9.0f}{:>8.0f}%\n", name, rows,
               seconds * 1e6, bytes / seconds / 1e9, 100 * bytes / seconds / copy_rate_,
               multiplies / seconds / 1e9, 100 * multiplies / seconds / peak_);
  }

  double copy_rate_ = MeasureCopyRate();
  double peak_ = NominalPeak();
  std::unique_ptr<Backend> backend_;
  measure::OperationWorkload workload_{*backend_, {3 * kGiB, 2 * kGiB, 256 * kMiB, 3 * kGiB, kGiB}};
  Region& inputs_ = workload_.inputs();
  Region& outputs_ = workload_.outputs();
};

void Run(std::span<char*> arguments) {
  if (arguments.empty()) Fail(ErrorKind::kUsage, "name a device, such as cuda or vulkan");
  Benchmark benchmark(Device::Parse(arguments.front()));
  const std::span<char*> wanted = arguments.subspan(1);
  const std::pair<std::string_view, void (Benchmark::*)()> sections[] = {
      {"memory", &Benchmark::Memory},   {"spine", &Benchmark::Spine},
      {"experts", &Benchmark::Experts}, {"kda", &Benchmark::Kda},
      {"mla", &Benchmark::Mla},         {"layer", &Benchmark::Layer},
      {"vision", &Benchmark::Vision},   {"small", &Benchmark::Small}};
  for (const auto& [name, section] : sections) {
    if (wanted.empty() || std::ranges::count(wanted, name) > 0) (benchmark.*section)();
  }
}

}  // namespace
}  // namespace deltafin

int main(int count, char** arguments) {
  try {
    deltafin::Run(std::span(arguments, count).subspan(1));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
