#include "model/drafters/layer_stack.h"

#include <fmt/format.h>

#include <algorithm>

namespace deltafin {

std::unique_ptr<LayerStack> LayerStack::Make(const DenseConfig& config, const std::string& prefix,
                                             Backend& backend) {
  return std::holds_alternative<MlaConfig>(config.attention)
             ? MakeMlaStack(config, prefix, backend)
             : MakeGqaStack(config, prefix, backend);
}

LayerStack::LayerStack(DenseConfig config, std::string prefix, const DraftCache::Shape& cache_shape,
                       Backend& backend)
    : config_(std::move(config)),
      prefix_(std::move(prefix)),
      cache_shape_(cache_shape),
      backend_(backend) {}

void LayerStack::ListEntryTensors(std::vector<DenseTensor>& tensors) const {
  for (size_t layer = 0; layer < config_.layers; ++layer)
    std::ranges::move(EntryTensors(layer), std::back_inserter(tensors));
}

void LayerStack::ListOtherTensors(std::vector<DenseTensor>& tensors) const {
  for (size_t layer = 0; layer < config_.layers; ++layer) {
    std::ranges::move(DenseMlp::ListTensors(LayerName(layer), config_.hidden, config_.mlp_hidden),
                      std::back_inserter(tensors));
    std::ranges::move(QueryTensors(layer), std::back_inserter(tensors));
  }
}

void LayerStack::LayOut(Arena& arena, size_t most_rows) {
  cos_sin_ = arena.Take(kBatchRows, 2 * config_.frequencies.size());
  mlp_ = {arena.Take(most_rows, config_.hidden), arena.Take(most_rows, config_.mlp_hidden),
          arena.Take(most_rows, config_.mlp_hidden)};
  LayOutAttention(arena, most_rows);
}

void LayerStack::WriteContext(const DenseWeights& entry_weights, Rows context, size_t first,
                              const DraftCache& cache) {
  const Rows cos_sin = TurnsFrom(first, context.count);
  for (size_t layer = 0; layer < config_.layers; ++layer)
    WriteEntries({entry_weights, layer, first, cache, cos_sin}, context);
}

void LayerStack::Run(const DenseWeights& entry_weights, const DenseWeights& other_weights,
                     size_t first, const DraftCache& cache, Rows sum) {
  const Rows cos_sin = TurnsFrom(first, sum.count);
  const DenseMlp mlp = {mlp_.x.Slice(0, sum.count), mlp_.gate.Slice(0, sum.count),
                        mlp_.up.Slice(0, sum.count)};
  for (size_t layer = 0; layer < config_.layers; ++layer) {
    backend_.RmsNorm(sum, other_weights.Vector(LayerName(layer) + "input_layernorm.weight"),
                     config_.norm_eps, mlp.x);
    WriteEntries({entry_weights, layer, first, cache, cos_sin}, mlp.x);
    const Step step = {other_weights, layer, first, cache, cos_sin};
    backend_.MatMul(Matrix(step, "o_proj"), Attend(step, mlp.x), mlp.x);
    backend_.Add(mlp.x, sum);
    mlp.Run(backend_, other_weights, LayerName(layer), config_.norm_eps, sum);
  }
}

std::string LayerStack::AttentionName(size_t layer, std::string_view part) const {
  return fmt::format("{}self_attn.{}.weight", LayerName(layer), part);
}

WeightView LayerStack::Matrix(const Step& step, std::string_view part) const {
  return step.weights.Matrix(AttentionName(step.layer, part));
}

void LayerStack::Normalize(const Step& step, std::string_view part, Rows x) const {
  backend_.RmsNorm(x, step.weights.Vector(AttentionName(step.layer, part)), config_.norm_eps, x);
}

std::string LayerStack::LayerName(size_t layer) const {
  return fmt::format("{}layers.{}.", prefix_, layer);
}

Rows LayerStack::TurnsFrom(size_t first, size_t rows) {
  const Rows cos_sin = cos_sin_.Slice(0, rows);
  WriteCosSin(backend_, config_.frequencies, first, cos_sin);
  return cos_sin;
}

}  // namespace deltafin
