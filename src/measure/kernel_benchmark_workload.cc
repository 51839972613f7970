#include "measure/kernel_benchmark_workload.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "base/bf16.h"

namespace deltafin {
namespace {

// The matrices of a layer with KDA and experts, as outputs and inputs.
constexpr std::pair<size_t, size_t> kSpine[] = {
    {12288, 7168}, {12288, 7168}, {12288, 7168}, {12288, 7168}, {128, 7168},
    {12288, 128},  {96, 7168},    {7168, 12288}, {896, 7168},   {3584, 7168},
    {7168, 3584},  {6144, 7168},  {6144, 7168},  {7168, 6144}};

constexpr MatrixShape kGateOrUp = {Encoding::kMxfp4, 3072, 3584};
constexpr MatrixShape kDown = {Encoding::kMxfp4, 3584, 3072};
constexpr Activation kActivation = {Activation::Kind::kSitu, 4, 25};
constexpr size_t kTopK = 16;
constexpr size_t kExpertLayers = 4;
constexpr size_t kExpertMatrices = kExpertLayers * kTopK * 3;

// Tensors in a released file are aligned to no more than this.
constexpr size_t kFileAlignment = 8;

float DrawSigned(std::minstd_rand& random) {
  return std::uniform_real_distribution<float>(-1, 1)(random);
}

void DrawBf16(std::minstd_rand& random, std::span<std::byte> values) {
  for (size_t i = 0; i < values.size(); i += sizeof(uint16_t)) {
    const uint16_t bits = FloatToBf16(DrawSigned(random) / 64);
    std::memcpy(&values[i], &bits, sizeof bits);
  }
}

// The codes, and then the scales.
void DrawMxfp4(std::minstd_rand& random, std::span<std::byte> matrix) {
  for (size_t i = 0; i < matrix.size(); ++i) {
    matrix[i] = static_cast<std::byte>(i < kGateOrUp.value_bytes() ? random() : 118 + random() % 4);
  }
}

// Fills all of `to` after `offset` with copies of a pattern.
void UploadCopies(Backend& backend, const Buffer& pattern, const Buffer& to, size_t offset) {
  for (; offset < to.size(); offset += pattern.size()) {
    const UploadPart part = {{pattern.data(), std::min(pattern.size(), to.size() - offset)},
                             to.data() + offset};
    backend.Upload({&part, 1});
  }
}

}  // namespace

KernelWorkload::KernelWorkload(Backend& backend, size_t most_rows)
    : backend_(backend), misalignment_(backend.shares_host_memory() ? kFileAlignment : 0) {
  constexpr std::string_view kPurpose = "the kernel benchmark";
  MemoryPool& memory = backend.memory();
  spine_ = memory.Allocate(misalignment_ + stored_bytes(Encoding::kBf16), kPurpose);
  experts_ = memory.Allocate(misalignment_ + stored_bytes(Encoding::kMxfp4), kPurpose);
  inputs_ = memory.Allocate(most_rows * kWidestRow * sizeof(float), kPurpose);
  outputs_ = memory.Allocate(most_rows * kTopK * kDown.rows * sizeof(float), kPurpose);

  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  const Buffer pattern =
      backend.host_memory().Allocate(stored_bytes(Encoding::kMxfp4) / kExpertMatrices, kPurpose);
  DrawBf16(random, {pattern.data(), pattern.size()});
  UploadCopies(backend, pattern, spine_, misalignment_);
  DrawMxfp4(random, {pattern.data(), pattern.size()});
  UploadCopies(backend, pattern, experts_, misalignment_);

  std::vector<float> inputs(most_rows * kWidestRow);
  for (float& input : inputs) input = DrawSigned(random);
  backend.Write(inputs, Rows::Dense(inputs_.floats(), most_rows, kWidestRow));
}

size_t KernelWorkload::weight_count(Encoding encoding) const {
  if (encoding == Encoding::kMxfp4) return kExpertMatrices * kDown.rows * kDown.cols;
  size_t count = 0;
  for (const auto& [rows, cols] : kSpine) count += rows * cols;
  return count;
}

size_t KernelWorkload::stored_bytes(Encoding encoding) const {
  const MatrixShape all = {encoding, 1, weight_count(encoding)};
  return all.value_bytes() + all.scale_bytes();
}

void KernelWorkload::Sweep(Encoding encoding, size_t rows) {
  encoding == Encoding::kBf16 ? SweepSpine(rows) : SweepExperts(rows);
  if (const std::shared_ptr<Fence> fence = backend_.InsertFence()) fence->Wait();
}

void KernelWorkload::SweepSpine(size_t rows) {
  const std::byte* next = spine_.data() + misalignment_;
  for (const auto& [outputs, inputs] : kSpine) {
    const WeightView weights = {{Encoding::kBf16, outputs, inputs}, next};
    backend_.MatMul(weights, Rows::Dense(inputs_.floats(), rows, inputs),
                    Rows::Dense(outputs_.floats(), rows, outputs));
    next += weights.shape.value_bytes();
  }
}

void KernelWorkload::SweepExperts(size_t rows) {
  // Every row chooses each of a layer's experts.
  std::vector<uint32_t> choices(kTopK * rows);
  for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % rows * kTopK + i / rows;

  const std::byte* next = experts_.data() + misalignment_;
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

}  // namespace deltafin
