#include "model/dense_weights.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/portable_math.h"
#include "base/sizes.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr size_t kMostStagingBytes = 8 * kMiB;
constexpr size_t kValueBytes = sizeof(uint16_t);

size_t CountColumns(const DenseTensor& tensor) {
  return CountValues(tensor.shape) / tensor.shape[0];
}

size_t CountOr(const std::vector<size_t>& chosen, size_t all) {
  return chosen.empty() ? all : chosen.size();
}

}  // namespace

DenseWeights::DenseWeights(std::shared_ptr<const ModelFiles> files,
                           std::vector<DenseTensor> tensors, Backend& backend, size_t part_bytes)
    : files_(std::move(files)), backend_(backend) {
  for (DenseTensor& tensor : tensors) {
    files_->RequireTensor(tensor.name, tensor.shape);
    const bool is_vector = tensor.shape.size() == 1;
    Placed placed = {tensor, CountOr(tensor.rows, tensor.shape[0]),
                     is_vector ? 1 : CountOr(tensor.columns, CountColumns(tensor))};
    const size_t bytes = placed.rows * placed.columns * (is_vector ? sizeof(float) : kValueBytes);
    if (part_sizes_.back() > 0 && part_sizes_.back() + bytes > part_bytes) part_sizes_.push_back(0);
    placed.part = part_sizes_.size() - 1;
    placed.offset = part_sizes_.back();
    part_sizes_.back() += RoundUp(bytes, kDeviceAlignment);
    largest_bytes_ = std::max(largest_bytes_, bytes);
    placed_.emplace(std::move(tensor.name), std::move(placed));
  }
}

size_t DenseWeights::bytes() const {
  size_t bytes = 0;
  for (const size_t size : part_sizes_) bytes += backend_.pool().Footprint(size);
  return bytes;
}

size_t DenseWeights::staging_bytes() const {
  if (backend_.works_in_ram()) return 0;
  return backend_.ram().Footprint(std::min(largest_bytes_, kMostStagingBytes));
}

void DenseWeights::Load(std::string_view purpose) {
  // Too small a budget is refused once, with the size of all parts.
  backend_.pool().Reserve(bytes(), purpose);
  std::vector<Buffer> parts;
  parts.reserve(part_sizes_.size());
  for (const size_t size : part_sizes_) parts.push_back(backend_.pool().Allocate(size, purpose));
  const Buffer staging =
      backend_.works_in_ram() ? Buffer() : backend_.ram().Allocate(staging_bytes(), purpose);
  for (const auto& [name, placed] : placed_) {
    std::byte* const to = parts[placed.part].data() + placed.offset;
    if (placed.tensor.shape.size() == 1) {
      LoadVector(placed, to);
    } else if (backend_.works_in_ram()) {
      ReadRows(placed, 0, {to, placed.rows * placed.columns * kValueBytes});
    } else {
      UploadMatrix(placed, staging, to);
    }
  }
  parts_ = std::move(parts);
}

void DenseWeights::LoadVector(const Placed& placed, std::byte* to) const {
  const DenseTensor& tensor = placed.tensor;
  std::vector<std::byte> stored(tensor.shape[0] * kValueBytes);
  files_->ReadTensor(tensor.name, 0, stored);
  std::vector<float> values(placed.rows);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = tensor.factor * LoadBf16(stored.data(), tensor.rows.empty() ? i : tensor.rows[i]);
  }
  backend_.Write(values, Rows::Dense(reinterpret_cast<float*>(to), 1, values.size()));
}

void DenseWeights::ReadRows(const Placed& placed, size_t first, std::span<std::byte> rows) const {
  const DenseTensor& tensor = placed.tensor;
  const size_t row_bytes = placed.columns * kValueBytes;
  if (tensor.rows.empty() && tensor.columns.empty())
    return files_->ReadTensor(tensor.name, first * row_bytes, rows);
  std::vector<std::byte> stored(CountColumns(tensor) * kValueBytes);
  const auto source_of = [&](size_t row) { return tensor.rows.empty() ? row : tensor.rows[row]; };
  const auto read_row = [&](size_t from, std::byte* into) {
    std::fill_n(into, row_bytes, std::byte{0});
    if (from == DenseTensor::kZero) return;
    files_->ReadTensor(tensor.name, from * stored.size(), stored);
    if (tensor.columns.empty()) std::ranges::copy(stored, into);
    for (size_t i = 0; i < tensor.columns.size(); ++i) {
      if (tensor.columns[i] != DenseTensor::kZero)
        std::copy_n(&stored[tensor.columns[i] * kValueBytes], kValueBytes, into + i * kValueBytes);
    }
  };
  // A store reads a whole stripe again for each step back, so the rows go in the file's order.
  std::vector<size_t> order(rows.size() / row_bytes);
  std::iota(order.begin(), order.end(), first);
  std::ranges::sort(order, {}, source_of);
  for (const size_t row : order) read_row(source_of(row), &rows[(row - first) * row_bytes]);
}

void DenseWeights::UploadMatrix(const Placed& placed, const Buffer& staging, std::byte* to) const {
  const size_t row_bytes = placed.columns * kValueBytes;
  // The step keeps each upload aligned.
  const size_t step = placed.rows * row_bytes <= staging.size()
                          ? placed.rows
                          : RoundDown(staging.size() / row_bytes, 4);
  for (size_t first = 0; first < placed.rows; first += step) {
    const size_t rows = std::min(step, placed.rows - first);
    const std::span<std::byte> part(staging.data(), rows * row_bytes);
    ReadRows(placed, first, part);
    const UploadPart upload = {part, to + first * row_bytes};
    backend_.Upload({&upload, 1});
  }
}

WeightView DenseWeights::Matrix(const std::string& name) const {
  const Placed& placed = placed_.at(name);
  return {
      {Encoding::kBf16, placed.rows, placed.columns}, DataOf(placed), nullptr, &backend_.pool()};
}

const float* DenseWeights::Vector(const std::string& name) const {
  return reinterpret_cast<const float*>(DataOf(placed_.at(name)));
}

std::vector<float> DenseWeights::Row(const std::string& name, size_t row) const {
  const Placed& placed = placed_.at(name);
  std::vector<float> pairs(placed.columns / 2);
  backend_.Read(
      Rows::Dense(reinterpret_cast<float*>(DataOf(placed)), 0, pairs.size()).Slice(row, 1), pairs);
  std::vector<float> values(placed.columns);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = LoadBf16(std::as_bytes(std::span(pairs)).data(), i);
  return values;
}

void RequireWithinScratch(const ModelFiles& files, size_t widest_row, size_t entry_width,
                          size_t input_width) {
  if (entry_width <= widest_row && input_width <= kMatMulSlack * widest_row) return;
  Fail(ErrorKind::kUnsupported, "{} is far wider than the model that it would serve", files.name());
}

void WriteCosSin(Backend& backend, std::span<const float> frequencies, size_t first, Rows cos_sin) {
  std::vector<float> values;
  for (size_t row = 0; row < cos_sin.count; ++row) {
    for (const float frequency : frequencies) {
      const float angle = frequency * static_cast<float>(first + row);  // As coarse as in training.
      const portable::CosSin turn = portable::CosSinOf(angle);
      values.insert(values.end(), {static_cast<float>(turn.cos), static_cast<float>(turn.sin)});
    }
  }
  backend.Write(values, cos_sin);
}

std::vector<DenseTensor> DenseMlp::ListTensors(const std::string& layer, size_t hidden,
                                               size_t width) {
  return {{layer + "input_layernorm.weight", {hidden}},
          {layer + "post_attention_layernorm.weight", {hidden}},
          {layer + "mlp.gate_proj.weight", {width, hidden}},
          {layer + "mlp.up_proj.weight", {width, hidden}},
          {layer + "mlp.down_proj.weight", {hidden, width}}};
}

void DenseMlp::Run(Backend& backend, const DenseWeights& weights, const std::string& layer,
                   float norm_eps, Rows sum) const {
  backend.RmsNorm(sum, weights.Vector(layer + "post_attention_layernorm.weight"), norm_eps, x);
  backend.MatMul(weights.Matrix(layer + "mlp.gate_proj.weight"), x, gate);
  backend.MatMul(weights.Matrix(layer + "mlp.up_proj.weight"), x, up);
  backend.Activate({}, gate, up);
  backend.MatMul(weights.Matrix(layer + "mlp.down_proj.weight"), gate, x);
  backend.Add(x, sum);
}

}  // namespace deltafin
