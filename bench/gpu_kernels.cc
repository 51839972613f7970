// Rates of a GPU's heavy operations at K3's shapes, on random weights. The ceilings come from
// CUDA's first GPU, so DEVICE must be that card, through any host. Usage: gpu_kernels DEVICE
// [memory|spine|experts|kda|mla|vision|small]...

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "compute/devices.h"
#include "compute/routing.h"
#include "measure/synth/synth_values.h"

namespace deltafin {
namespace {

constexpr size_t kHidden = 7168;
constexpr size_t kTopK = 16;
constexpr size_t kMostRows = 4096;
constexpr KdaShape kKda = {96, 128, 4, -5.0F, 1e-5F};
constexpr MlaShape kMla = {96, 512, 128, 64, 128};
constexpr Activation kSitu = {Activation::Kind::kSitu, 4, 25};
constexpr std::pair<std::string_view, Encoding> kSpineEncodings[] = {
    {"BF16", Encoding::kBf16}, {"packed", Encoding::kPacked}, {"int8", Encoding::kInt8}};

// Each call takes the next part of a region that is far larger than the GPU's cache.
class Region {
 public:
  // Repeats a pattern of random words. `make_word` turns random bits into one.
  Region(Backend& backend, size_t bytes, const std::function<uint32_t(uint32_t)>& make_word)
      : buffer_(backend.pool().Allocate(bytes, "the benchmark")) {
    const Buffer pattern = backend.ram().Allocate(16 * kMiB, "the benchmark");
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be alike.
    std::generate_n(reinterpret_cast<uint32_t*>(pattern.data()), pattern.size() / sizeof(uint32_t),
                    [&] { return make_word(random()); });
    std::vector<UploadPart> parts;
    for (size_t start = 0; start < bytes; start += pattern.size()) {
      parts.push_back({{pattern.data(), pattern.size()}, buffer_.data() + start});
    }
    backend.Upload(parts);
  }

  std::byte* Next(size_t bytes) {
    if (next_ + bytes > buffer_.size()) next_ = 0;
    return buffer_.data() + std::exchange(next_, next_ + RoundUp(bytes, kDeviceAlignment));
  }
  float* NextFloats(size_t count) { return reinterpret_cast<float*>(Next(count * sizeof(float))); }
  Rows NextRows(size_t count, size_t width) {
    return Rows::Dense(NextFloats(count * width), count, width);
  }

 private:
  Buffer buffer_;
  size_t next_ = 0;
};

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
      : backend_(MakeBackend(device, {.widest_row = kMla.heads * kMla.cache_dim()})) {
    fmt::print("{}, random weights. A copy moves {:.0f} GB/s, and the peak is {:.0f} GMAC/s.\n",
               backend_->Describe(), copy_rate_ / 1e9, peak_ / 1e9);
    fmt::print("{:<34}{:>6}{:>11}{:>8}{:>9}{:>9}{:>9}\n", "operation", "rows", "us", "GB/s",
               "of copy", "GMAC/s", "of peak");
  }

  void Memory() {
    const Stopwatch stopwatch;
    const Buffer pinned = backend_->ram().Allocate(kGiB, "the benchmark");
    Report("Pin", 0, stopwatch.seconds(), kGiB, 0);
    const UploadPart expert = {{pinned.data(), 17'547'264}, outputs_.Next(kGiB)};
    Report("Upload an expert", 0, Time([&] { backend_->Upload({&expert, 1}); }), expert.from.size(),
           0);
  }

  void Spine() {
    for (const auto& [name, encoding] : kSpineEncodings) MatMul(name, encoding);
  }

  // Every row chooses the same experts.
  void Experts() {
    constexpr MatrixShape kInward = {Encoding::kMxfp4, 3072, 3584};
    constexpr MatrixShape kOutward = {Encoding::kMxfp4, 3584, 3072};
    for (const size_t rows : {1, 4, 8, 32, 64, 512}) {
      std::vector<uint32_t> choices(rows * kTopK);
      for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * kTopK + i / rows;
      const Rows x = inputs_.NextRows(rows, kInward.cols);
      const Rows out = outputs_.NextRows(rows * kTopK, kOutward.rows);
      std::vector<ExpertJob> jobs(kTopK);
      const double seconds = Time([&] {
        for (size_t i = 0; i < kTopK; ++i) {
          jobs[i] = {NextWeights(kInward), NextWeights(kInward), NextWeights(kOutward),
                     std::span(choices).subspan(i * rows, rows)};
        }
        backend_->RunExperts(kSitu, jobs, kTopK, x, out);
      });
      Report("RunExperts, 16 experts", rows, seconds,
             3 * kTopK * (kInward.value_bytes() + kInward.scale_bytes()),
             3 * kTopK * kInward.rows * kInward.cols * rows);
    }
  }

  void Kda() {
    const size_t width = kKda.width();
    const KdaWeights weights = {inputs_.NextFloats(3 * kKda.conv_taps * width),
                                inputs_.NextFloats(kKda.heads), inputs_.NextFloats(width),
                                inputs_.NextFloats(kKda.head_dim)};
    for (const size_t rows : {size_t{1}, size_t{512}, kMostRows}) {
      const KdaInputs inputs = {inputs_.NextRows(rows, width), inputs_.NextRows(rows, width),
                                inputs_.NextRows(rows, width), inputs_.NextRows(rows, width),
                                inputs_.NextRows(rows, kKda.heads)};
      const Rows out = outputs_.NextRows(rows, width);
      const double seconds = Time([&] {
        backend_->RunKda(kKda, weights, inputs, inputs_.NextFloats(kKda.state_values()), out);
      });
      Report("RunKda", rows, seconds, (2 * kKda.state_values() + 5 * rows * width) * sizeof(float),
             3 * kKda.matrix_values() * rows);
    }
  }

  void Mla() {
    for (const auto& [name, encoding] : kSpineEncodings) Expansion(name, encoding);
    for (const size_t positions : {256, 4096, 65536, 1048576}) Attend(1, positions);
    for (const size_t rows : {size_t{512}, kMostRows}) Attend(rows, rows);
    for (const CacheType type : {CacheType::kF32, CacheType::kBf16}) DecodeMlaLayer(type, 1048576);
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
      MatrixShape shape = {encoding, outputs, inputs};
      const Buffer escapes = ScatterEscapes(shape, escapes_per_1024);
      const Rows x = inputs_.NextRows(rows, inputs);
      const Rows out = outputs_.NextRows(rows, outputs);
      const double seconds = Time([&] { backend_->MatMul(NextWeights(shape, escapes), x, out); });
      Report(fmt::format("MatMul {} {} x {}", name, outputs, inputs), rows, seconds, shape.bytes(),
             outputs * inputs * rows);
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
    const Buffer escapes = ScatterEscapes(shape, measure::kOrdinaryEscapes);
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
        backend_->AbsorbQueries(kMla, NextWeights(shape, escapes), heads(x, kMla.query_dim()), out);
      });
      report("ExpandValues", [&] {
        backend_->ExpandValues(kMla, NextWeights(shape, escapes), heads(x, kMla.latent_dim),
                               heads(out, kMla.value_dim));
      });
    }
  }

  // Side data, if the matrix is packed.
  Buffer ScatterEscapes(MatrixShape& shape, double escapes_per_1024) {
    if (shape.encoding != Encoding::kPacked) return {};
    constexpr uint32_t kBase = 54;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be alike.
    std::geometric_distribution<uint32_t> gap(escapes_per_1024 / 1024);
    std::vector<PackedRow> rows(shape.rows);
    std::vector<PackedEscape> escapes;
    for (PackedRow& row : rows) {
      row = {.first_escape = static_cast<uint32_t>(escapes.size()), .base = kBase, .escapes = 0};
      for (uint32_t column = gap(random); column < shape.cols; column += 1 + gap(random)) {
        escapes.push_back({.high_byte = kBase - 1, .column = column});
        ++row.escapes;
      }
    }
    shape.escapes = escapes.size();
    const Buffer staged = backend_->ram().Allocate(shape.scale_bytes(), "the benchmark");
    std::ranges::copy(std::as_bytes(std::span(escapes)),
                      std::ranges::copy(std::as_bytes(std::span(rows)), staged.data()).out);
    Buffer placed = backend_->pool().Allocate(shape.scale_bytes(), "the benchmark");
    const UploadPart part = {{staged.data(), shape.scale_bytes()}, placed.data()};
    backend_->Upload({&part, 1});
    return placed;
  }

  void Attend(size_t rows, size_t positions) {
    std::vector<const float*> blocks(positions / kCacheBlockPositions);
    for (auto& block : blocks) block = inputs_.NextFloats(kCacheBlockPositions * kMla.cache_dim());
    const Rows queries = inputs_.NextRows(rows, kMla.heads * kMla.cache_dim());
    const Rows out = outputs_.NextRows(rows, kMla.heads * kMla.latent_dim);
    const size_t pairs = rows * positions - rows * (rows - 1) / 2;
    Report(fmt::format("Attend, {} positions", positions), rows,
           Time([&] { backend_->Attend(kMla, queries, positions - rows, blocks, out); }),
           positions * kMla.cache_dim() * sizeof(float),
           pairs * kMla.heads * (kMla.cache_dim() + kMla.latent_dim));
  }

  // The operations of MlaLayer for one row, with BF16 weights.
  void DecodeMlaLayer(CacheType type, size_t positions) {
    constexpr size_t kQueryRank = 1536;
    MlaShape shape = kMla;
    shape.cache_type = type;
    std::vector<const float*> blocks(positions / kCacheBlockPositions);
    Region& cache = type == CacheType::kF32 ? inputs_ : bf16_;
    for (auto& block : blocks) block = cache.NextFloats(kCacheBlockPositions * shape.cache_words());
    const Rows x = inputs_.NextRows(1, kHidden);
    const float* norm = inputs_.NextFloats(kHidden);
    const auto row = [&](size_t width) { return outputs_.NextRows(1, width); };
    const auto project = [&](Rows in, size_t width) {
      const Rows out = row(width);
      backend_->MatMul(NextWeights({Encoding::kBf16, width, in.width}), in, out);
      return out;
    };
    const double seconds = Time([&] {
      const Rows low_rank = project(x, kQueryRank);
      backend_->RmsNorm(low_rank, norm, 1e-6F, low_rank);
      const Rows queries = project(low_rank, shape.heads * shape.query_dim());
      const Rows latents = project(x, shape.cache_dim());
      backend_->RmsNorm(latents.Columns(0, shape.latent_dim), norm, 1e-6F,
                        latents.Columns(0, shape.latent_dim));
      if (type == CacheType::kF32) {
        backend_->Copy(latents, row(shape.cache_words()));
      } else {
        backend_->RoundToBf16(latents, row(shape.cache_words()));
      }
      const WeightView expansion = NextWeights(
          {Encoding::kBf16, shape.heads * (shape.key_dim + shape.value_dim), shape.latent_dim});
      const Rows absorbed = row(shape.heads * shape.cache_dim());
      const Rows attended = row(shape.heads * shape.latent_dim);
      const Rows heads = row(shape.heads * shape.value_dim);
      backend_->AbsorbQueries(shape, expansion, queries, absorbed);
      backend_->Attend(shape, absorbed, positions - 1, blocks, attended);
      backend_->ExpandValues(shape, expansion, attended, heads);
      backend_->GateWithSigmoid(project(x, heads.width), heads);
      project(heads, kHidden);
    });
    Report(fmt::format("MLA layer, {} {}", positions, NameOf(type)), 1, seconds,
           positions * shape.cache_words() * sizeof(float),
           positions * shape.heads * (shape.cache_dim() + shape.latent_dim));
  }

  WeightView NextWeights(const MatrixShape& shape, const Buffer& escapes = {}) {
    Region& values = shape.encoding == Encoding::kBf16 ? bf16_ : codes_;
    Region& scales = shape.encoding == Encoding::kInt8 ? inputs_ : scales_;
    return {shape, values.Next(shape.value_bytes()),
            escapes ? escapes.data() : scales.Next(shape.scale_bytes())};
  }

  // Seconds for one call in a queue of them: the median of several such queues.
  double Time(const std::function<void()>& call) {
    constexpr double kQueueSeconds = 0.01;
    const auto time_queue = [&](size_t calls) {
      const Stopwatch stopwatch;
      for (size_t i = 0; i < calls; ++i) call();
      backend_->Submit()->Wait();
      return stopwatch.seconds() / calls;
    };
    time_queue(1);
    const size_t calls = 1 + kQueueSeconds / time_queue(2);
    std::vector<double> seconds(5);
    for (double& each : seconds) each = time_queue(calls);
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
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
  // Signs and low bits are random. BF16 weights lie near 0.02, scales near 2^-7, and inputs near 1.
  Region bf16_{*backend_, 3 * kGiB, [](uint32_t bits) { return (bits & 0x81FF81FF) | 0x3C003C00; }};
  Region codes_{*backend_, 2 * kGiB, std::identity()};
  Region scales_{*backend_, 256 * kMiB,
                 [](uint32_t bits) { return (bits & 0x01010101) | 0x78787878; }};
  Region inputs_{*backend_, 3 * kGiB,
                 [](uint32_t bits) { return (bits & 0x80FFFFFF) | 0x3F000000; }};
  Region outputs_{*backend_, kGiB, std::identity()};
};

void Run(std::span<char*> arguments) {
  if (arguments.empty()) Fail(ErrorKind::kUsage, "name a device, such as cuda or vulkan");
  Benchmark benchmark(Device::Parse(arguments.front()));
  const std::span<char*> wanted = arguments.subspan(1);
  const std::pair<std::string_view, void (Benchmark::*)()> sections[] = {
      {"memory", &Benchmark::Memory},   {"spine", &Benchmark::Spine},
      {"experts", &Benchmark::Experts}, {"kda", &Benchmark::Kda},
      {"mla", &Benchmark::Mla},         {"vision", &Benchmark::Vision},
      {"small", &Benchmark::Small}};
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
