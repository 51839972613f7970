#include "measure/kernels/kernel_benchmark_workload.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.h"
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
constexpr size_t kMatricesOfAllExperts = kExpertLayers * kTopK * 3;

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

// Fills in the codes, and then the scales.
void DrawMxfp4(std::minstd_rand& random, std::span<std::byte> matrix) {
  for (size_t i = 0; i < matrix.size(); ++i) {
    matrix[i] = static_cast<std::byte>(i < kGateOrUp.value_bytes() ? random() : 118 + random() % 4);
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
void Fill(const Buffer& buffer, std::minstd_rand& random,
          void (*draw)(std::minstd_rand&, std::span<std::byte>)) {
  const std::span<std::byte> pattern = {buffer.data() + kFileAlignment, kDown.bytes()};
  draw(random, pattern);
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
  inputs_ = memory.Allocate(most_rows * kWidestRow * sizeof(float), kPurpose);
  outputs_ = memory.Allocate(most_rows * kTopK * kDown.rows * sizeof(float), kPurpose);

  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  Fill(spine_, random, DrawBf16);
  Fill(experts_, random, DrawMxfp4);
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
  if (encoding == Encoding::kMxfp4) return kMatricesOfAllExperts * kDown.rows * kDown.cols;
  size_t count = 0;
  for (const TimedMatrix& matrix : kSpine) count += matrix.rows * matrix.cols;
  return count * SpineLayers(encoding);
}

size_t KernelWorkload::stored_bytes(Encoding encoding) const {
  if (encoding == Encoding::kMxfp4) return kMatricesOfAllExperts * kDown.bytes();
  size_t bytes = 0;
  for (const WeightView& matrix : matrices_.at(encoding)) bytes += matrix.shape.bytes();
  return bytes;
}

void KernelWorkload::Sweep(Encoding encoding, size_t rows) {
  if (encoding == Encoding::kMxfp4) return SweepExperts(rows);
  for (const WeightView& weights : matrices_.at(encoding)) {
    backend_.MatMul(weights, Rows::Dense(inputs_.floats(), rows, weights.shape.cols),
                    Rows::Dense(outputs_.floats(), rows, weights.shape.rows));
  }
}

void KernelWorkload::SweepExperts(size_t rows) {
  // Every row chooses each of a layer's experts.
  std::vector<uint32_t> choices(kTopK * rows);
  for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * kTopK + i / rows;

  const std::byte* next = experts_.data() + kFileAlignment;
  const auto take = [&](const MatrixShape& shape) {
    const WeightView weights = {shape, next, next + shape.value_bytes()};
    next = weights.scales + shape.scale_bytes();
    return weights;
  };
  std::vector<ExpertJob> jobs(kTopK);
  for (size_t layer = 0; layer < kExpertLayers; ++layer) {
    for (size_t expert = 0; expert < kTopK; ++expert) {
      jobs[expert].gate = take(kGateOrUp);
      jobs[expert].down = take(kDown);
      jobs[expert].up = take(kGateOrUp);
      jobs[expert].choices = std::span(choices).subspan(expert * rows, rows);
    }
    backend_.RunExperts(kActivation, jobs, kTopK, Rows::Dense(inputs_.floats(), rows, kDown.rows),
                        Rows::Dense(outputs_.floats(), rows * kTopK, kDown.rows));
  }
}

}  // namespace deltafin::measure
