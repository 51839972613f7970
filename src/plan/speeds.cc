#include "plan/speeds.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>
#include <vector>

#include "base/random.h"
#include "base/stopwatch.h"
#include "io/reader/reader.h"
#include "open/nominal_catalog.h"
#include "tensor/bf16.h"
#include "tensor/packing.h"
#include "weights/spine/recode.h"
#include "weights/spine/spine_pieces.h"
#include "weights/tiers.h"

namespace deltafin::plan {
namespace {

constexpr std::string_view kPurpose = "measuring the device";

// Enough rows to keep many cores busy, and enough copies of them to overflow any cache.
constexpr size_t kMostMatrixRows = 2048;
constexpr size_t kLeastSweepBytes = 256 * kMiB;
constexpr size_t kSweepBytesPerThread = 16 * kMiB;

constexpr double kLeastSampleSeconds = 0.12;

// The mean and not the best, because a pass also meets whatever else the machine does. The back end
// is waited for ever more rarely, so that this adds little.
double TimeCall(Backend& backend, const std::function<void()>& call) {
  const Stopwatch clock;
  size_t calls = 0;
  while (clock.seconds() < kLeastSampleSeconds) {
    for (const size_t end = calls + calls / 4 + 1; calls < end; ++calls) call();
    if (const std::shared_ptr<Fence> fence = backend.Submit()) fence->Wait();
  }
  return clock.seconds() / calls;
}

// Bell-shaped, with as many escapes when packed as K3's spine has on average.
float DrawWeight(RandomStream& random) {
  constexpr uint64_t kWeightsPerEscape = 1024;
  if (random.NextBits() % kWeightsPerEscape == 0) return 0;
  return static_cast<float>(random.NextUniform() + random.NextUniform() + random.NextUniform() -
                            1.5) /
         32;
}

void Repeat(std::span<std::byte> bytes, size_t first_bytes) {
  for (size_t at = first_bytes; at < bytes.size(); at += first_bytes) {
    std::memcpy(&bytes[at], bytes.data(), std::min(first_bytes, bytes.size() - at));
  }
}

// A matrix of random weights in host memory.
struct Sample {
  WeightLayout layout;
  Buffer memory;

  Sample(MemoryPool& host, const MatrixShape& shape)
      : layout(DeviceLayout({.matrices = {{shape}}})),
        memory(host.Allocate(layout.bytes, kPurpose)) {}
  WeightView view() const { return ViewIn(layout, 0, memory.data()); }
};

Sample DrawSample(MemoryPool& host, ThreadPool& threads, MatrixShape shape) {
  Sample bf16(host, {Encoding::kBf16, shape.rows, shape.cols});
  const std::span values(bf16.memory.data(), 2 * shape.rows * shape.cols);
  RandomStream random(0, 0);
  for (size_t i = 0; i < kWidthStep * shape.cols; ++i) {
    const uint16_t bits = FloatToBf16(DrawWeight(random));
    std::memcpy(&values[2 * i], &bits, 2);
  }
  Repeat(values, 2 * kWidthStep * shape.cols);
  if (shape.encoding == Encoding::kBf16) return bf16;

  if (shape.encoding == Encoding::kPacked) shape = PackedShape(values, shape.rows, shape.cols);
  Sample sample(host, shape);
  const WeightLayout::Matrix& matrix = sample.layout.matrices[0];
  if (shape.encoding == Encoding::kMxfp4) {
    constexpr int kUsualScale = 121;
    std::memcpy(sample.memory.data(), values.data(), shape.value_bytes());
    std::memset(sample.memory.data() + matrix.scales, kUsualScale, shape.scale_bytes());
  } else {
    Recode(threads, bf16.view(), matrix, sample.memory.data());
  }
  return sample;
}

class Bench {
 public:
  Bench(Backend& backend, const Catalog& catalog, const SpeedTest& test)
      : backend_(backend), config_(catalog.config), threads_(test.threads) {
    const size_t width = std::max(config_.hidden, config_.expert_width());
    const size_t room = std::min(test.room_bytes, backend.pool().spare_bytes());
    matrix_rows_ = std::min({kMostMatrixRows, width, RoundDown(room / 32 / width, kWidthStep)});
    matrix_rows_ = std::max(matrix_rows_, kWidthStep);

    constexpr size_t kMostRows = Speeds::kRowCounts.back();
    inputs_ = backend.pool().Allocate(kMostRows * width * sizeof(float), kPurpose);
    outputs_ = backend.pool().Allocate(kMostRows * matrix_rows_ * sizeof(float), kPurpose);
    RandomStream random(0, 1);
    std::vector<float> row(width);
    for (float& value : row) value = DrawWeight(random);
    for (size_t i = 0; i < kMostRows; ++i) {
      backend.Write(row, Rows::Dense(inputs_.floats(), kMostRows, width).Slice(i, 1));
    }

    // A model that fits a cache is timed in it.
    const size_t wanted = std::max(kLeastSweepBytes, threads_ * kSweepBytesPerThread);
    sweep_bytes_ = std::min<size_t>({wanted, room / 2, CheckpointBytes(catalog)});
    sweep_bytes_ = std::max(sweep_bytes_, 4 * matrix_rows_ * width);
  }

  // Reading threads take their pages side by side, but one thread pins all memory for a device.
  void TimeNewMemory(Speeds& speeds) {
    const Stopwatch clock;
    Buffer memory = backend_.ram().Allocate(sweep_bytes_, kPurpose);
    for (size_t at = 0; at < sweep_bytes_; at += io::kBlockBytes) memory.data()[at] = std::byte{1};
    speeds.new_memory_bytes_s = sweep_bytes_ / clock.seconds();
    if (!backend_.traits().pins_ram)
      speeds.new_memory_bytes_s *= std::min(threads_, io::Reader::kReadsPerDrive);
    sweep_ = backend_.works_in_ram() ? std::move(memory)
                                     : backend_.pool().Allocate(sweep_bytes_, kPurpose);
  }

  void TimeProducts(Encoding encoding, Speeds& speeds) {
    const Sample sample = Draw(encoding);
    const size_t stride = sample.layout.bytes;
    const size_t copies = sweep_bytes_ / stride;
    const Stopwatch clock;
    for (size_t copy = 0; copy < copies; ++copy) {
      const UploadPart part = {{sample.memory.data(), stride}, sweep_.data() + copy * stride};
      backend_.Upload({&part, 1});
    }
    if (!backend_.works_in_ram()) speeds.upload_bytes_s = copies * stride / clock.seconds();

    size_t next = 0;
    for (size_t i = 0; i < Speeds::kRowCounts.size(); ++i) {
      const double seconds = TimeCall(backend_, [&] {
        const std::byte* copy = sweep_.data() + next++ % copies * stride;
        Multiply(ViewIn(sample.layout, 0, copy, &backend_.pool()), Speeds::kRowCounts[i]);
      });
      speeds.products[encoding][i] = seconds / (matrix_rows_ * sample.view().shape.cols);
    }
  }

  void TimeSmallestCall(Speeds& speeds) {
    const WeightView weights = {
        {Encoding::kBf16, 1, kWidthStep}, sweep_.data(), nullptr, &backend_.pool()};
    speeds.call_s = TimeCall(backend_, [&] { Multiply(weights, 1); });
    if (!backend_.traits().is_asynchronous) return;
    const double round_trip_s = TimeCall(backend_, [&] {
      Multiply(weights, 1);
      if (const std::shared_ptr<Fence> fence = backend_.Submit()) fence->Wait();
    });
    speeds.wait_s = std::max(0.0, round_trip_s - speeds.call_s);
  }

  // Returns weights a second.
  double TimeRecoding(Encoding stored, Encoding kept) {
    const Sample from = Draw(stored);
    const Sample to = Draw(kept);
    return matrix_rows_ * config_.hidden / TimeCall(backend_, [&] {
             Recode(recoding_threads_, from.view(), to.layout.matrices[0], to.memory.data());
           });
  }

 private:
  Sample Draw(Encoding encoding) {
    const size_t cols = encoding == Encoding::kMxfp4 ? config_.expert_width() : config_.hidden;
    return DrawSample(backend_.ram(), recoding_threads_, {encoding, matrix_rows_, cols});
  }

  void Multiply(const WeightView& weights, size_t rows) {
    backend_.MatMul(weights, Rows::Dense(inputs_.floats(), rows, weights.shape.cols),
                    Rows::Dense(outputs_.floats(), rows, weights.shape.rows));
  }

  Backend& backend_;
  const ModelConfig& config_;
  size_t threads_;
  ThreadPool recoding_threads_{CountRecodingThreads(), IdlingBeside(backend_)};
  size_t matrix_rows_ = 0;
  size_t sweep_bytes_ = 0;
  Buffer inputs_;
  Buffer outputs_;
  Buffer sweep_;
};

}  // namespace

double Speeds::Multiply(const MatrixShape& weights, double rows) const {
  const auto& timed = products.at(weights.encoding);
  double seconds_each = timed.back() * rows / kRowCounts.back();
  for (size_t i = kRowCounts.size() - 1; i > 0 && rows < kRowCounts[i]; --i) {
    const double way = (rows - kRowCounts[i - 1]) / (kRowCounts[i] - kRowCounts[i - 1]);
    seconds_each = timed[i - 1] + way * (timed[i] - timed[i - 1]);
  }
  return seconds_each * weights.rows * weights.cols;
}

double Speeds::MultiplyAddsPerSecond() const {
  return kRowCounts.back() / products.at(Encoding::kBf16).back();
}

Speeds MeasureSpeeds(Backend& backend, const Catalog& catalog, const SpeedTest& test) {
  Speeds speeds;
  Bench bench(backend, catalog, test);
  bench.TimeNewMemory(speeds);
  bench.TimeProducts(Encoding::kBf16, speeds);
  bench.TimeSmallestCall(speeds);

  std::set<Encoding> encodings;
  if (catalog.expert_count() > 0) encodings.insert(catalog.expert_encoding);
  for (const SpinePiece& piece : CutSpine(catalog, kSpinePieceBytes, test.spine)) {
    const Encoding stored = piece.stored_shape().encoding;
    const Encoding kept = piece.kept_shape().encoding;
    encodings.insert({stored, kept});
    if (stored != kept && speeds.recoded_weights_s == Speeds::kInstant) {
      speeds.recoded_weights_s = bench.TimeRecoding(stored, kept);
    }
  }
  encodings.erase(Encoding::kBf16);
  for (const Encoding encoding : encodings) bench.TimeProducts(encoding, speeds);
  return speeds;
}

}  // namespace deltafin::plan
