#include "measure/kernels/operation_workload.h"

#include <algorithm>
#include <array>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "measure/kernels/sample_expert.h"

namespace deltafin::measure {
namespace {

size_t CountExpertGroups(size_t hidden) { return 3 * hidden * kK3ExpertWidth / kMxfp4Group; }

}  // namespace

Region::Region(Backend& backend, size_t bytes, const std::function<uint32_t(uint32_t)>& make_word)
    : buffer_(backend.pool().Allocate(bytes, "the benchmark")) {
  const Buffer pattern = backend.ram().Allocate(std::min(16 * kMiB, bytes), "the benchmark");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be alike.
  std::generate_n(reinterpret_cast<uint32_t*>(pattern.data()), pattern.size() / sizeof(uint32_t),
                  [&] { return make_word(random()); });
  std::vector<UploadPart> parts;
  for (size_t start = 0; start < bytes; start += pattern.size()) {
    parts.push_back(
        {{pattern.data(), std::min(pattern.size(), bytes - start)}, buffer_.data() + start});
  }
  backend.Upload(parts);
}

std::byte* Region::Next(size_t bytes) {
  DELTAFIN_ASSERT(bytes <= buffer_.size());
  if (next_ + bytes > buffer_.size()) next_ = 0;
  return buffer_.data() + std::exchange(next_, next_ + RoundUp(bytes, kDeviceAlignment));
}

// Signs and low bits are random. BF16 weights lie near 0.02, scales near 2^-7, and inputs near 1.
OperationWorkload::OperationWorkload(Backend& backend, const RegionSizes& sizes)
    : backend_(backend),
      bf16_(backend, sizes.bf16, [](uint32_t bits) { return (bits & 0x81FF81FF) | 0x3C003C00; }),
      codes_(backend, sizes.codes, std::identity()),
      scales_(backend, sizes.scales,
              [](uint32_t bits) { return (bits & 0x01010101) | 0x78787878; }),
      inputs_(backend, sizes.inputs,
              [](uint32_t bits) { return (bits & 0x80FFFFFF) | 0x3F000000; }),
      outputs_(backend, sizes.outputs, std::identity()) {}

Operation OperationWorkload::MatMul(MatrixShape shape, size_t rows, double escapes_per_1024) {
  const auto escapes = std::make_shared<Buffer>(ScatterEscapes(shape, escapes_per_1024));
  const Rows x = inputs_.NextRows(rows, shape.cols);
  const Rows out = outputs_.NextRows(rows, shape.rows);
  return {[=, this] { backend_.MatMul(NextWeights(shape, *escapes), x, out); }, shape.bytes(),
          shape.rows * shape.cols * rows};
}

Operation OperationWorkload::RunExperts(size_t experts, size_t hidden, size_t rows, bool is_coded) {
  const MatrixShape inward = {Encoding::kMxfp4, hidden, kK3ExpertWidth};
  const MatrixShape outward = {Encoding::kMxfp4, kK3ExpertWidth, hidden};
  std::vector<uint32_t> choices(rows * experts);
  for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * experts + i / rows;
  const Rows x = inputs_.NextRows(rows, kK3ExpertWidth);
  const Rows out = outputs_.NextRows(rows * experts, kK3ExpertWidth);
  const auto queue = [=, this, jobs = std::vector<ExpertJob>(experts)]() mutable {
    for (size_t i = 0; i < experts; ++i) {
      jobs[i] = {NextWeights(inward), NextWeights(inward), NextWeights(outward),
                 std::span(choices).subspan(i * rows, rows),
                 is_coded ? NextCodedExpert(hidden) : CodedExpert()};
    }
    backend_.RunExperts({Activation::Kind::kSitu, 4, 25}, jobs, experts, x, out);
  };
  return {queue, experts * (is_coded ? CodedSample(hidden).size() : 3 * inward.bytes()),
          3 * experts * hidden * kK3ExpertWidth * rows};
}

Operation OperationWorkload::DecodeExperts(size_t experts, size_t hidden) {
  const auto queue = [=, this, coded = std::vector<CodedExpert>(experts)]() mutable {
    for (CodedExpert& expert : coded) expert = NextCodedExpert(hidden);
    const size_t plain_bytes = RoundUp(coded.front().plain_bytes(), kDeviceAlignment);
    backend_.DecodeExperts(coded, outputs_.Next(experts * plain_bytes));
  };
  return {queue, experts * CodedSample(hidden).size()};
}

Operation OperationWorkload::RunKda(const KdaShape& shape, size_t rows) {
  const size_t width = shape.width();
  const KdaWeights weights = {inputs_.NextFloats(3 * shape.conv_taps * width),
                              inputs_.NextFloats(shape.heads), inputs_.NextFloats(width),
                              inputs_.NextFloats(shape.head_dim)};
  const KdaInputs inputs = {inputs_.NextRows(rows, width), inputs_.NextRows(rows, width),
                            inputs_.NextRows(rows, width), inputs_.NextRows(rows, width),
                            inputs_.NextRows(rows, shape.heads)};
  const Rows out = outputs_.NextRows(rows, width);
  return {[=, this] {
            backend_.RunKda(shape, weights, inputs, inputs_.NextFloats(shape.state_values()), out);
          },
          (2 * shape.state_values() + 5 * rows * width) * sizeof(float),
          3 * shape.matrix_values() * rows};
}

Operation OperationWorkload::Attend(const MlaShape& shape, size_t rows, size_t positions) {
  std::vector<const float*> blocks(positions / kCacheBlockPositions);
  for (auto& block : blocks) block = inputs_.NextFloats(kCacheBlockPositions * shape.cache_dim());
  const Rows queries = inputs_.NextRows(rows, shape.heads * shape.cache_dim());
  const Rows out = outputs_.NextRows(rows, shape.heads * shape.latent_dim);
  const size_t pairs = rows * positions - rows * (rows - 1) / 2;
  return {[=, this] { backend_.Attend(shape, queries, positions - rows, blocks, out); },
          positions * shape.cache_dim() * sizeof(float),
          pairs * shape.heads * (shape.cache_dim() + shape.latent_dim)};
}

double OperationWorkload::TimeQueue(const std::function<void()>& call, size_t calls) {
  const Stopwatch stopwatch;
  for (size_t i = 0; i < calls; ++i) call();
  if (const std::shared_ptr<Fence> fence = backend_.Submit()) fence->Wait();
  return std::max(stopwatch.seconds() / calls, 1e-9);  // A Mac's clock ticks every 42 ns.
}

double OperationWorkload::Time(const std::function<void()>& call, double queue_s) {
  TimeQueue(call, 1);
  const size_t calls = 1 + queue_s / TimeQueue(call, 2);
  std::array<double, 5> seconds;
  for (double& each : seconds) each = TimeQueue(call, calls);
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

Buffer OperationWorkload::ScatterEscapes(MatrixShape& shape, double escapes_per_1024) {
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
  const Buffer staged = backend_.ram().Allocate(shape.scale_bytes(), "the benchmark");
  std::ranges::copy(std::as_bytes(std::span(escapes)),
                    std::ranges::copy(std::as_bytes(std::span(rows)), staged.data()).out);
  Buffer placed = backend_.pool().Allocate(shape.scale_bytes(), "the benchmark");
  const UploadPart part = {{staged.data(), shape.scale_bytes()}, placed.data()};
  backend_.Upload({&part, 1});
  return placed;
}

WeightView OperationWorkload::NextWeights(const MatrixShape& shape, const Buffer& escapes) {
  Region& values = shape.encoding == Encoding::kBf16 ? bf16_ : codes_;
  Region& scales = shape.encoding == Encoding::kInt8 ? inputs_ : scales_;
  return {shape, values.Next(shape.value_bytes()),
          escapes ? escapes.data() : scales.Next(shape.scale_bytes()), &backend_.pool()};
}

const Bytes& OperationWorkload::CodedSample(size_t hidden) {
  Bytes& coded = coded_samples_[hidden];
  if (coded.empty()) coded = SampleExpert(CountExpertGroups(hidden)).coded;
  return coded;
}

// The copies overwrite random codes, and look as random to the products that read those.
CodedExpert OperationWorkload::NextCodedExpert(size_t hidden) {
  const size_t groups = CountExpertGroups(hidden);
  if (coded_copies_.empty() || coded_copies_.front().groups != groups) {
    constexpr size_t kCopies = 48;  // 727 MB at K3's size.
    const Bytes& coded = CodedSample(hidden);
    const size_t step = RoundUp(coded.size(), kDeviceAlignment);
    DELTAFIN_ASSERT(kCopies * step <= codes_.all().size());
    const Buffer staged = backend_.ram().Allocate(coded.size(), "the benchmark");
    std::ranges::copy(coded, staged.data());
    std::vector<UploadPart> parts;
    coded_copies_.clear();
    for (size_t i = 0; i < kCopies; ++i) {
      parts.push_back({{staged.data(), coded.size()}, &codes_.all()[i * step]});
      coded_copies_.push_back({parts.back().to, coded.size(), groups});
    }
    backend_.Upload(parts);
  }
  return coded_copies_[coded_calls_++ % coded_copies_.size()];
}

}  // namespace deltafin::measure
