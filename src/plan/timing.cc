#include "plan/timing.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <future>
#include <set>
#include <vector>

#include "base/random.h"
#include "base/stopwatch.h"
#include "io/reader/reader.h"
#include "open/nominal_catalog.h"
#include "plan/coded_sample.h"
#include "tensor/bf16.h"
#include "tensor/packing.h"
#include "weights/spine/recode.h"
#include "weights/spine/spine_pieces.h"
#include "weights/tiers.h"

namespace deltafin::plan {
namespace {

constexpr std::string_view kPurpose = "measuring the device";

// Enough rows to keep many cores busy, and enough copies of them to overflow any cache. A GPU needs
// more of both.
constexpr size_t kMostMatrixRows = 2048;
constexpr size_t kMostGpuMatrixRows = 8192;
constexpr size_t kLeastSweepBytes = 256 * kMiB;
constexpr size_t kMostSweepBytes = kGiB;
constexpr size_t kSweepBytesPerThread = 64 * kMiB;

constexpr double kLeastSampleSeconds = 0.07;
constexpr size_t kMedianSamples = 7;
// A call that would take longer is not made, and its time is taken from one of fewer rows.
constexpr double kMostCallSeconds = 0.5;

constexpr size_t kMostExpertsInCall = 8;
constexpr size_t kAttendedPositions = 8 * kCacheBlockPositions;
constexpr size_t kScoredPositions = 64 * kCacheBlockPositions;
constexpr double kAttentionCallSeconds = 0.02;

// The mean and not the best, because a pass also meets whatever else the machine does. The back end
// is waited for ever more rarely, so that this adds little.
double TimeCall(Backend& backend, const std::function<void()>& call,
                double least_s = kLeastSampleSeconds) {
  if (backend.traits().is_asynchronous) {
    call();  // A driver may load the kernel now.
    if (const std::shared_ptr<Fence> fence = backend.Submit()) fence->Wait();
  }
  const Stopwatch clock;
  size_t calls = 0;
  while (clock.seconds() < least_s) {
    for (const size_t end = calls + calls / 4 + 1; calls < end; ++calls) call();
    if (const std::shared_ptr<Fence> fence = backend.Submit()) fence->Wait();
  }
  return clock.seconds() / calls;
}

// For times that are subtracted, where one pause of the process would swamp the difference.
double TimeMedianCall(Backend& backend, const std::function<void()>& call) {
  std::array<double, kMedianSamples> seconds;
  for (double& sample : seconds)
    sample = TimeCall(backend, call, kLeastSampleSeconds / kMedianSamples);
  std::ranges::sort(seconds);
  return seconds[kMedianSamples / 2];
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
  // A coded expert, with a gate of that shape.
  Sample(MemoryPool& host, const MatrixShape& gate, std::span<const std::byte> coded)
      : layout{{{gate}, {gate}, {{gate.encoding, gate.cols, gate.rows}}},
               RoundUp(coded.size(), kDeviceAlignment),
               coded.size()},
        memory(host.Allocate(layout.bytes, kPurpose)) {
    std::ranges::copy(coded, memory.data());
  }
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

// Times one processor.
class Bench {
 public:
  Bench(Backend& backend, const Catalog& catalog, const SpeedTest& test)
      : backend_(backend),
        config_(catalog.config),
        threads_(test.threads),
        times_decoding_(CanCodeExperts(catalog) &&
                        (test.times_decoding || FormOfExperts(catalog) == ExpertForm::kCoded)) {
    const size_t width = std::max(config_.hidden, config_.expert_width());
    const size_t room = std::min(test.room_bytes, backend.pool().spare_bytes());
    const bool is_large = backend.traits().prefers_large_batches && room >= kLeastSweepBytes;
    matrix_rows_ = std::min({is_large ? kMostGpuMatrixRows : kMostMatrixRows, width,
                             RoundDown(room / 32 / width, kWidthStep)});
    matrix_rows_ = std::max(matrix_rows_, kWidthStep);
    most_rows_ = kRowCounts[kRowCounts.size() - (is_large ? 1 : 2)];

    inputs_ = backend.pool().Allocate(most_rows_ * width * sizeof(float), kPurpose);
    const size_t output_width = std::max(matrix_rows_, 2 * config_.expert_width());
    outputs_ = backend.pool().Allocate(most_rows_ * output_width * sizeof(float), kPurpose);
    RandomStream random(0, 1);
    std::vector<float> row(width);
    for (float& value : row) value = DrawWeight(random);
    for (size_t i = 0; i < most_rows_; ++i) {
      backend.Write(row, Rows::Dense(inputs_.floats(), most_rows_, width).Slice(i, 1));
    }

    // A model that fits a cache is timed in it.
    const size_t wanted =
        is_large ? 2 * kLeastSweepBytes
                 : std::clamp(threads_ * kSweepBytesPerThread, kLeastSweepBytes, kMostSweepBytes);
    sweep_bytes_ = std::min<size_t>({wanted, room / 2, CheckpointBytes(catalog)});
    sweep_bytes_ = std::max(sweep_bytes_, 4 * matrix_rows_ * width);
  }

  ProcessorSpeeds TimeAll(const std::set<Encoding>& encodings) {
    ProcessorSpeeds speeds;
    TimeNewMemory(speeds);
    for (const Encoding encoding : encodings) TimeProducts(encoding, speeds);
    TimeSmallestCall(speeds);
    TimeAttention(speeds);
    if (config_.mla.is_sparse()) TimeIndexer(speeds);
    return speeds;
  }

  // Returns weights a second.
  double TimeRecoding(Encoding stored, Encoding kept) {
    const MatrixShape shape = {stored, std::min(matrix_rows_, kMostMatrixRows), config_.hidden};
    const Sample from = Draw(shape);
    const Sample to = Draw({kept, shape.rows, shape.cols});
    return shape.rows * shape.cols / TimeCall(backend_, [&] {
             Recode(recoding_threads_, from.view(), to.layout.matrices[0], to.memory.data());
           });
  }

  // The bytes a second that RAM gives this processor and the card's link when both read it.
  double TimeBesideUploads(Bench& card) {
    const MatrixShape shape = {Encoding::kBf16, matrix_rows_, config_.hidden};
    const Sample sample = Draw(shape);
    Fill(sample);
    const size_t part_bytes = std::min(sample.layout.bytes, card.sweep_bytes_);
    card.Upload({sweep_.data(), kDeviceAlignment}, 0);  // Pins it.
    std::atomic<bool> is_done = false;
    std::future<double> uploads = std::async(std::launch::async, [&] {
      const Stopwatch clock;
      size_t parts = 0;
      for (; parts == 0 || !is_done; ++parts) {
        const std::byte* from = sweep_.data() + parts % (sweep_bytes_ / part_bytes) * part_bytes;
        card.Upload({from, part_bytes}, 0);
      }
      return parts * part_bytes / clock.seconds();
    });
    double seconds = 0;
    try {
      seconds = TimeCall(backend_, [&] { Multiply(NextCopy(sample), 1); });
    } catch (...) {
      is_done = true;
      throw;
    }
    is_done = true;
    return shape.bytes() / seconds + uploads.get();
  }

 private:
  // Reading threads take their pages side by side, unless the driver pins them on allocation. A
  // card pins a whole buffer at its first upload.
  void TimeNewMemory(ProcessorSpeeds& speeds) {
    const Stopwatch clock;
    Buffer memory = backend_.ram().Allocate(sweep_bytes_, kPurpose);
    for (size_t at = 0; at < sweep_bytes_; at += io::kBlockBytes) memory.data()[at] = std::byte{1};
    speeds.new_memory_bytes_s = sweep_bytes_ / clock.seconds();
    if (!backend_.traits().pins_ram)
      speeds.new_memory_bytes_s *= std::min(threads_, io::Reader::kReadsPerDrive);
    if (backend_.works_in_ram()) {
      sweep_ = std::move(memory);
      return;
    }
    sweep_ = backend_.pool().Allocate(sweep_bytes_, kPurpose);
    const Stopwatch pinning;
    Upload({memory.data(), kDeviceAlignment}, 0);
    speeds.new_memory_bytes_s =
        std::min(speeds.new_memory_bytes_s, sweep_bytes_ / pinning.seconds());
  }

  void TimeProducts(Encoding encoding, ProcessorSpeeds& speeds) {
    const bool is_expert = encoding == Encoding::kMxfp4;
    const MatrixShape shape = {
        encoding, is_expert ? std::min(matrix_rows_, config_.expert_hidden) : matrix_rows_,
        is_expert ? config_.expert_width() : config_.hidden};
    const Sample sample = Draw(shape);
    const double upload_bytes_s = Fill(sample);
    if (!backend_.works_in_ram() &&
        (speeds.products.empty() || upload_bytes_s > speeds.upload_bytes_s))
      speeds.upload_bytes_s = upload_bytes_s;

    ByRowCount& seconds = speeds.products[encoding];
    for (size_t i = 0; i < kRowCounts.size(); ++i) {
      const size_t rows = kRowCounts[i];
      const size_t experts = std::min(2 * most_rows_ / rows, kMostExpertsInCall);
      const double weights = shape.rows * shape.cols * (is_expert ? kExpertMatrices * experts : 1);
      seconds[i] = i > 0 ? seconds[i - 1] * rows / kRowCounts[i - 1] : 0;
      if (rows > most_rows_ || seconds[i] * weights > kMostCallSeconds) continue;
      seconds[i] = TimeCall(backend_,
                            [&] {
                              is_expert ? RunExperts(sample, experts, rows)
                                        : Multiply(NextCopy(sample), rows);
                            }) /
                   weights;
    }
    if (is_expert && times_decoding_) speeds.coded_experts = TimeCodedExperts(sample, seconds);
  }

  // The sweep holds `plain`. An expert is decoded once for all of its rows, so one row is timed.
  ByRowCount TimeCodedExperts(const Sample& plain, ByRowCount seconds) {
    const MatrixShape& gate = plain.layout.matrices[0].shape;
    const size_t weights = kExpertMatrices * gate.rows * gate.cols;
    const size_t experts = std::clamp<double>(
        kLeastSampleSeconds / kMedianSamples / (seconds[0] * weights), 1, kMostExpertsInCall);
    const auto time = [&](const Sample& sample) {
      return TimeMedianCall(backend_, [&] { RunExperts(sample, experts, 1); }) /
             (experts * weights);
    };
    const Sample coded(backend_.ram(), gate, DrawCodedExpert(weights / kMxfp4Group));
    const double plain_s = time(plain);
    Fill(coded);
    const double added_s = time(coded) - plain_s;
    // A product that is bound by the memory may gain, by as much as its bytes are fewer.
    const double least_s = seconds[0] * BytesPerCodedWeight() / BytesPerWeight(Encoding::kMxfp4);
    seconds[0] = std::max(seconds[0] + added_s, least_s);
    for (double& of_more_rows : std::span(seconds).subspan(1))
      of_more_rows += std::max(added_s, 0.0);
    return seconds;
  }

  void TimeSmallestCall(ProcessorSpeeds& speeds) {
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

  // The cache, the queries and the outputs lie in the sweep. If that is too small, as for a small
  // model, attention is taken to be as fast as products.
  void TimeAttention(ProcessorSpeeds& speeds) {
    speeds.attention_macs_s = speeds.PeakMacsPerSecond();
    const MlaShape& mla = config_.mla;
    const size_t cache_values = kAttendedPositions * mla.entry_dim();
    const size_t row_values = mla.heads * (mla.cache_dim() + mla.latent_dim);
    const size_t values = sweep_bytes_ / sizeof(float);
    if (config_.CountLayers(AttentionKind::kMla) == 0 || values < cache_values + row_values) return;
    const double wanted_rows =
        kAttentionCallSeconds * speeds.attention_macs_s / (kAttendedPositions * row_values);
    const size_t rows = std::clamp<double>(
        wanted_rows, 1, std::min(most_rows_, (values - cache_values) / row_values));

    std::vector<const float*> blocks;
    for (size_t first = 0; first < kAttendedPositions; first += kCacheBlockPositions)
      blocks.push_back(sweep_.floats() + first * mla.entry_dim());
    const Rows queries =
        Rows::Dense(sweep_.floats() + cache_values, rows, mla.heads * mla.cache_dim());
    const Rows out =
        Rows::Dense(queries.data + rows * queries.width, rows, mla.heads * mla.latent_dim);
    backend_.Zero(Rows::Dense(sweep_.floats(), kAttendedPositions, mla.entry_dim()));
    backend_.Zero(queries);
    const double pairs = rows * (kAttendedPositions - (rows - 1) / 2.0);
    speeds.attention_macs_s =
        pairs * row_values / TimeCall(backend_, [&] {
          backend_.Attend(mla, queries, kAttendedPositions - rows, blocks, out);
        });
  }

  // This too works in the sweep, if it fits. One block of random keys stands for all of the cache.
  void TimeIndexer(ProcessorSpeeds& speeds) {
    const MlaShape& mla = config_.mla;
    const size_t query_values = mla.indexer.heads * mla.indexer.head_dim;
    const size_t input_values = query_values + RoundUp(mla.indexer.heads, kWidthStep);
    const size_t top_k = std::min(mla.indexer.top_k, kScoredPositions / 2);
    const size_t row_values = input_values + kScoredPositions + RoundUp(top_k, kWidthStep);
    const Rows block = Rows::Dense(sweep_.floats(), kCacheBlockPositions, mla.cache_words());
    const size_t block_values = block.count * block.width;
    const size_t values = sweep_bytes_ / sizeof(float);
    if (values < block_values + row_values) return;
    const double wanted_rows =
        kAttentionCallSeconds * speeds.attention_macs_s / (kScoredPositions * query_values);
    const size_t count = std::clamp<double>(
        wanted_rows, 1, std::min(most_rows_, (values - block_values) / row_values));

    const Rows rows = Rows::Dense(block.data + block_values, count, row_values);
    WriteRandomRows(block);
    WriteRandomRows(rows.Columns(0, input_values));
    const std::vector<const float*> blocks(kScoredPositions / kCacheBlockPositions, block.data);
    const Rows scores = rows.Columns(input_values, kScoredPositions);
    const size_t first_position = kScoredPositions - count;
    const double pairs = count * (kScoredPositions - (count - 1) / 2.0);
    speeds.indexer_macs_s =
        pairs * query_values / TimeCall(backend_, [&] {
          backend_.ScorePositions(mla, rows.Columns(0, query_values),
                                  rows.Columns(query_values, mla.indexer.heads), first_position,
                                  blocks, scores);
          backend_.ChoosePositions(scores, first_position,
                                   rows.Columns(input_values + kScoredPositions, top_k));
        });
  }

  // The values are finite in either type of cache.
  void WriteRandomRows(Rows rows) {
    RandomStream random(0, 2);
    std::vector<float> values(rows.count + rows.width);
    for (float& value : values) value = Bf16ToFloat(FloatToBf16(DrawWeight(random)));
    for (size_t i = 0; i < rows.count; ++i)
      backend_.Write(std::span(values).subspan(i, rows.width), rows.Slice(i, 1));
  }

  Sample Draw(const MatrixShape& shape) {
    return DrawSample(backend_.ram(), recoding_threads_, shape);
  }

  void Upload(std::span<const std::byte> from, size_t offset_in_sweep) {
    const UploadPart part = {from, sweep_.data() + offset_in_sweep};
    backend_.Upload({&part, 1});
  }

  // Fills the sweep with copies of the sample, and returns the bytes a second at which they came.
  double Fill(const Sample& sample) {
    const size_t stride = sample.layout.bytes;
    const size_t copies = sweep_bytes_ / stride;
    if (!backend_.works_in_ram()) Upload({sample.memory.data(), kDeviceAlignment}, 0);  // Pins it.
    const Stopwatch clock;
    for (size_t copy = 0; copy < copies; ++copy)
      Upload({sample.memory.data(), stride}, copy * stride);
    return copies * stride / clock.seconds();
  }

  const std::byte* NextPlace(const Sample& sample) {
    const size_t stride = sample.layout.bytes;
    return sweep_.data() + next_copy_++ % (sweep_bytes_ / stride) * stride;
  }

  WeightView NextCopy(const Sample& sample) {
    return ViewIn(sample.layout, 0, NextPlace(sample), &backend_.pool());
  }

  // A plain sample's bytes also serve as a down matrix.
  ExpertJob NextJob(const Sample& sample) {
    if (sample.layout.coded_bytes > 0)
      return JobIn(sample.layout, NextPlace(sample), &backend_.pool());
    ExpertJob job = {NextCopy(sample), NextCopy(sample), NextCopy(sample)};
    std::swap(job.down.shape.rows, job.down.shape.cols);
    return job;
  }

  void Multiply(const WeightView& weights, size_t rows) {
    backend_.MatMul(weights, Rows::Dense(inputs_.floats(), rows, weights.shape.cols),
                    Rows::Dense(outputs_.floats(), rows, weights.shape.rows));
  }

  // Every row chooses all of the experts.
  void RunExperts(const Sample& sample, size_t experts, size_t rows) {
    std::vector<uint32_t> choices(experts * rows);
    for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * experts + i / rows;
    std::vector<ExpertJob> jobs(experts);
    for (size_t i = 0; i < experts; ++i) {
      jobs[i] = NextJob(sample);
      jobs[i].choices = std::span(choices).subspan(i * rows, rows);
    }
    const size_t width = config_.expert_width();
    backend_.RunExperts(config_.activation, jobs, experts,
                        Rows::Dense(inputs_.floats(), rows, width),
                        Rows::Dense(outputs_.floats(), choices.size(), width));
  }

  Backend& backend_;
  const ModelConfig& config_;
  size_t threads_;
  bool times_decoding_;
  ThreadPool recoding_threads_{CountRecodingThreads(), Idling::kSleep};
  size_t matrix_rows_ = 0;
  size_t most_rows_ = 0;
  size_t sweep_bytes_ = 0;
  size_t next_copy_ = 0;
  Buffer inputs_;
  Buffer outputs_;
  Buffer sweep_;
};

Processor::Kind KindOf(const Backend& backend) {
  using Kind = Processor::Kind;
  if (!backend.works_in_ram())
    return backend.traits().vram_is_from_ram ? Kind::kVramFromRam : Kind::kCard;
  return backend.traits().is_asynchronous ? Kind::kUnified : Kind::kCpu;
}

}  // namespace

Machine TimeMachine(Backend& backend, const Catalog& catalog, const SpeedTest& test) {
  std::set<Encoding> encodings;
  std::optional<std::pair<Encoding, Encoding>> recoding;
  if (catalog.expert_count() > 0) encodings.insert(catalog.expert_encoding);
  for (const SpinePiece& piece : CutSpine(catalog, kSpinePieceBytes, test.spine)) {
    const std::pair both(piece.stored_shape().encoding, piece.kept_shape().encoding);
    encodings.insert({both.first, both.second});
    if (piece.is_recoded() && !recoding) recoding = both;
  }

  Machine machine;
  Bench first(backend, catalog, test);
  const auto add = [&](const Backend& timed, Bench& bench) {
    // The first processor's description goes on to name its partners.
    const std::string& name = timed.Describe();
    machine.processors.push_back({.name = name.substr(0, name.find(" + ")),
                                  .kind = KindOf(timed),
                                  .speeds = bench.TimeAll(encodings)});
    if (timed.works_in_ram())
      machine.ram_bytes_s = machine.processors.back().speeds.PeakBytesPerSecond();
  };
  add(backend, first);
  if (recoding) machine.recoded_weights_s = first.TimeRecoding(recoding->first, recoding->second);
  for (size_t tier = 1; Backend* partner = backend.ProcessorOf(tier); ++tier) {
    Bench bench(*partner, catalog, test);
    add(*partner, bench);
    if (partner->works_in_ram())
      machine.ram_bytes_s = std::max(machine.ram_bytes_s, bench.TimeBesideUploads(first));
  }
  return machine;
}

void NoteMemory(Backend& backend, size_t program_bytes, Machine& machine) {
  const MemoryPool& ram = backend.ram();
  machine.ram_bytes = ram.budget_bytes();
  machine.reserved_bytes = program_bytes + ram.used_bytes();
  for (size_t tier = 0; tier < machine.processors.size(); ++tier) {
    Processor& processor = machine.processors[tier];
    const MemoryPool& pool = backend.ProcessorOf(tier)->pool();
    processor.page_bytes = pool.Footprint(kGiB + 1) - pool.Footprint(kGiB);
    if (!processor.has_vram()) continue;
    processor.vram_bytes = pool.budget_bytes();
    processor.reserved_bytes = pool.used_bytes();
    if (processor.kind == Processor::Kind::kVramFromRam)
      machine.reserved_bytes -= pool.budget_bytes();
  }
}

}  // namespace deltafin::plan
