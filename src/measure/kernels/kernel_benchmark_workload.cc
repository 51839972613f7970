#include "measure/kernels/kernel_benchmark_workload.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.h"
#include "measure/kernels/sample_expert.h"
#include "measure/synth/synth_values.h"
#include "tensor/bf16.h"

namespace deltafin::measure {
namespace {

struct TimedMatrix {
  size_t rows;
  size_t cols;
  double escapes_per_1024 = kOrdinaryEscapes;
};

// The spine matrices of a layer with KDA and experts.
constexpr TimedMatrix kSpine[] = {{12288, 7168},
                                  {12288, 7168},
                                  {12288, 7168},
                                  {12288, 7168},
                                  {128, 7168},
                                  {12288, 128, kDecayEscapes},
                                  {96, 7168},
                                  {7168, 12288},
                                  {896, 7168},
                                  {3584, 7168},
                                  {7168, 3584},
                                  {6144, 7168, kSharedGateOrUpEscapes},
                                  {6144, 7168, kSharedGateOrUpEscapes},
                                  {7168, 6144, kSharedDownEscapes}};

constexpr MatrixShape kGateOrUp = {Encoding::kMxfp4, 3072, 3584};
constexpr MatrixShape kDown = {Encoding::kMxfp4, 3584, 3072};
constexpr Activation kActivation = {Activation::Kind::kSitu, 4, 25};
constexpr size_t kTopK = 16;
constexpr size_t kExpertLayers = 4;
constexpr size_t kAllExperts = kExpertLayers * kTopK;
constexpr size_t kExpertGroups = 3 * kDown.rows * kDown.cols / kMxfp4Group;
constexpr size_t kExpertBytes = kExpertGroups * (kGroupValueBytes + 1);
static_assert(kExpertBytes % kDeviceAlignment == 0);

// Tensors in a released file are aligned to no more than this.
constexpr size_t kFileAlignment = 8;

size_t SpineLayers(Encoding encoding) { return encoding == Encoding::kInt8 ? 2 : 1; }

float DrawSigned(std::minstd_rand& random) {
  return std::uniform_real_distribution<float>(-1, 1)(random);
}

void DrawBf16(std::minstd_rand& random, std::span<std::byte> values) {
  for (size_t i = 0; i < values.size(); i += sizeof(uint16_t)) {
    const uint16_t bits = FloatToBf16(DrawSigned(random) / 64);
    std::memcpy(&values[i], &bits, sizeof bits);
  }
}

template <typename Value>
void Append(const std::vector<Value>& values, std::vector<std::byte>& bytes) {
  const auto more = std::as_bytes(std::span(values));
  bytes.insert(bytes.end(), more.begin(), more.end());
}

// Also gives a packed shape its number of escapes.
std::vector<std::byte> DrawSideData(std::minstd_rand& random, double escapes_per_1024,
                                    MatrixShape& shape) {
  std::vector<std::byte> bytes;
  if (shape.encoding == Encoding::kInt8) Append(std::vector(shape.rows, 0x1p-13f), bytes);
  if (shape.encoding != Encoding::kPacked) return bytes;

  constexpr uint32_t kBase = 53;  // For weights below 2^-5.
  std::geometric_distribution<uint32_t> gap(escapes_per_1024 / 1024);
  std::vector<PackedRow> rows(shape.rows);
  std::vector<PackedEscape> escapes;
  for (PackedRow& row : rows) {
    row = {static_cast<uint32_t>(escapes.size()), kBase, 0};
    for (uint32_t column = gap(random); column < shape.cols; column += 1 + gap(random)) {
      escapes.push_back({kBase - 1, column});
      ++row.escapes;
    }
  }
  shape.escapes = escapes.size();
  Append(rows, bytes);
  Append(escapes, bytes);
  return bytes;
}

// Draws one expert matrix's worth of bytes, and fills the rest with copies.
void FillWithBf16(const Buffer& buffer, std::minstd_rand& random) {
  const std::span<std::byte> pattern = {buffer.data() + kFileAlignment, kDown.bytes()};
  DrawBf16(random, pattern);
  for (size_t at = kFileAlignment + pattern.size(); at < buffer.size(); at += pattern.size()) {
    std::memcpy(buffer.data() + at, pattern.data(), std::min(pattern.size(), buffer.size() - at));
  }
}

}  // namespace

KernelWorkload::KernelWorkload(Backend& backend, size_t most_rows) : backend_(backend) {
  DELTAFIN_ASSERT(backend.works_in_ram() && !backend.traits().is_asynchronous);
  constexpr std::string_view kPurpose = "the kernel benchmark";
  MemoryPool& memory = backend.pool();
  spine_ = memory.Allocate(kFileAlignment + 2 * weight_count(Encoding::kBf16), kPurpose);
  experts_ = memory.Allocate(kFileAlignment + stored_bytes(Encoding::kMxfp4), kPurpose);
  decoded_ = memory.Allocate(kExpertBytes, kPurpose);
  inputs_ = memory.Allocate(most_rows * kWidestRow * sizeof(float), kPurpose);
  outputs_ = memory.Allocate(most_rows * kTopK * kDown.rows * sizeof(float), kPurpose);

  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  FillWithBf16(spine_, random);
  // Each expert's coded form overwrites most of its plain values, and is as random as they were.
  const SampleExpert sample(kExpertGroups);
  coded_expert_bytes_ = sample.coded.size();
  for (size_t at = 0; at < kAllExperts * kExpertBytes; at += kExpertBytes) {
    std::ranges::copy(sample.plain, experts_.data() + at + kFileAlignment);
    std::ranges::copy(sample.coded, experts_.data() + at);
  }
  for (const Encoding encoding : {Encoding::kBf16, Encoding::kPacked, Encoding::kInt8}) {
    const std::byte* next = spine_.data() + kFileAlignment;
    for (size_t layer = 0; layer < SpineLayers(encoding); ++layer) {
      for (const auto& [rows, cols, escapes_per_1024] : kSpine) {
        MatrixShape shape = {encoding, rows, cols};
        side_data_.push_back(DrawSideData(random, escapes_per_1024, shape));
        matrices_[encoding].push_back({shape, next, side_data_.back().data()});
        next += shape.value_bytes();
      }
    }
  }

  std::vector<float> inputs(most_rows * kWidestRow);
  for (float& input : inputs) input = DrawSigned(random);
  backend.Write(inputs, Rows::Dense(inputs_.floats(), most_rows, kWidestRow));
}

size_t KernelWorkload::weight_count(Encoding encoding) const {
  if (encoding == Encoding::kMxfp4) return kAllExperts * kExpertGroups * kMxfp4Group;
  size_t count = 0;
  for (const TimedMatrix& matrix : kSpine) count += matrix.rows * matrix.cols;
  return count * SpineLayers(encoding);
}

size_t KernelWorkload::stored_bytes(Encoding encoding) const {
  if (encoding == Encoding::kMxfp4) return kAllExperts * kExpertBytes;
  size_t bytes = 0;
  for (const WeightView& matrix : matrices_.at(encoding)) bytes += matrix.shape.bytes();
  return bytes;
}

void KernelWorkload::Sweep(Encoding encoding, size_t rows) {
  if (encoding == Encoding::kMxfp4) return SweepExperts(rows, /*is_coded=*/false);
  for (const WeightView& weights : matrices_.at(encoding)) {
    backend_.MatMul(weights, Rows::Dense(inputs_.floats(), rows, weights.shape.cols),
                    Rows::Dense(outputs_.floats(), rows, weights.shape.rows));
  }
}

size_t KernelWorkload::coded_bytes() const { return kAllExperts * coded_expert_bytes_; }

CodedExpert KernelWorkload::CodedExpertAt(size_t index) const {
  return {experts_.data() + index * kExpertBytes, coded_expert_bytes_, kExpertGroups};
}

void KernelWorkload::DecodeExperts() {
  for (size_t index = 0; index < kAllExperts; ++index) {
    const CodedExpert expert = CodedExpertAt(index);
    backend_.DecodeExperts({&expert, 1}, decoded_.data());
  }
}

void KernelWorkload::SweepExperts(size_t rows, bool is_coded) {
  // Every row chooses each of a layer's experts.
  std::vector<uint32_t> choices(kTopK * rows);
  for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * kTopK + i / rows;

  std::vector<ExpertJob> jobs(kTopK);
  for (size_t layer = 0; layer < kExpertLayers; ++layer) {
    for (size_t expert = 0; expert < kTopK; ++expert) {
      const CodedExpert coded = CodedExpertAt(layer * kTopK + expert);
      const auto matrix = [&](size_t index, const MatrixShape& shape) {
        const std::byte* plain = coded.data + kFileAlignment;
        return WeightView{shape, plain + index * shape.value_bytes(),
                          plain + coded.value_bytes() + index * shape.scale_bytes()};
      };
      jobs[expert] = {matrix(0, kGateOrUp), matrix(1, kGateOrUp), matrix(2, kDown),
                      std::span(choices).subspan(expert * rows, rows),
                      is_coded ? coded : CodedExpert()};
    }
    backend_.RunExperts(kActivation, jobs, kTopK, Rows::Dense(inputs_.floats(), rows, kDown.rows),
                        Rows::Dense(outputs_.floats(), rows * kTopK, kDown.rows));
  }
}

}  // namespace deltafin::measure
