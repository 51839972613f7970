// The layers of K3's DSpark: latent attention with RoPE, and no mask.

#include "model/drafters/layer_stack.h"

namespace deltafin {
namespace {

// Indices of `count` groups of `size`, each followed by `zeros` of kZero. Empty without zeros.
std::vector<size_t> WithZeros(size_t count, size_t size, size_t zeros) {
  std::vector<size_t> picks;
  for (size_t i = 0; i < count * (size + zeros) && zeros > 0; ++i) {
    const size_t within = i % (size + zeros);
    picks.push_back(within < size ? i / (size + zeros) * size + within : DenseTensor::kZero);
  }
  return picks;
}

class MlaStack final : public LayerStack {
 public:
  MlaStack(const DenseConfig& config, const MlaConfig& mla, const std::string& prefix,
           Backend& backend)
      : LayerStack(config, prefix, {config.layers, mla.shape.cache_dim()}, backend),
        mla_(mla),
        padded_(mla.shape) {
    padded_.value_dim = RoundUp(padded_.value_dim, kWidthStep);
  }

  bool is_causal() const override { return false; }

 private:
  std::vector<DenseTensor> EntryTensors(size_t layer) const override {
    return {{AttentionName(layer, "kv_a_proj_with_mqa"), {padded_.cache_dim(), config().hidden}},
            {AttentionName(layer, "kv_a_layernorm"), {padded_.latent_dim}}};
  }

  std::vector<DenseTensor> QueryTensors(size_t layer) const override {
    const MlaShape& shape = mla_.shape;
    const size_t zeros = padded_.value_dim - shape.value_dim;
    const size_t expanded = shape.key_dim + shape.value_dim;
    return {{AttentionName(layer, "q_a_proj"), {mla_.query_rank, config().hidden}},
            // Scaling the queries scales the scores.
            {.name = AttentionName(layer, "q_a_layernorm"),
             .shape = {mla_.query_rank},
             .factor = mla_.score_factor},
            {AttentionName(layer, "q_b_proj"), {shape.heads * shape.query_dim(), mla_.query_rank}},
            {AttentionName(layer, "kv_b_proj"),
             {shape.heads * expanded, shape.latent_dim},
             WithZeros(shape.heads, expanded, zeros)},
            {AttentionName(layer, "o_proj"),
             {config().hidden, shape.heads * shape.value_dim},
             {},
             WithZeros(shape.heads, shape.value_dim, zeros)}};
  }

  void LayOutAttention(Arena& arena, size_t most_rows) override {
    entries_ = arena.Take(kBatchRows, padded_.cache_dim());
    low_rank_ = arena.Take(most_rows, mla_.query_rank);
    queries_ = arena.Take(most_rows, padded_.heads * padded_.query_dim());
    absorbed_ = arena.Take(most_rows, padded_.heads * padded_.cache_dim());
    attended_ = arena.Take(most_rows, padded_.heads * padded_.latent_dim);
    heads_ = arena.Take(most_rows, padded_.heads * padded_.value_dim);
  }

  void WriteEntries(const Step& step, Rows x) override {
    const Rows entries = entries_.Slice(0, x.count);
    backend().MatMul(Matrix(step, "kv_a_proj_with_mqa"), x, entries);
    Normalize(step, "kv_a_layernorm", entries.Columns(0, padded_.latent_dim));
    backend().ApplyRope(step.cos_sin, entries.width, entries);
    step.cache.Write(cache_shape(), backend(), step.layer, step.first, entries);
  }

  Rows Attend(const Step& step, Rows x) override {
    const Rows low_rank = low_rank_.Slice(0, x.count);
    const Rows queries = queries_.Slice(0, x.count);
    const Rows heads = heads_.Slice(0, x.count);
    backend().MatMul(Matrix(step, "q_a_proj"), x, low_rank);
    Normalize(step, "q_a_layernorm", low_rank);
    backend().MatMul(Matrix(step, "q_b_proj"), low_rank, queries);
    backend().ApplyRope(step.cos_sin, padded_.query_dim(), queries);

    const WeightView expansion = Matrix(step, "kv_b_proj");
    backend().AbsorbQueries(padded_, expansion, queries, absorbed_.Slice(0, x.count));
    const std::vector<const float*> blocks = step.cache.LayerBlocks(cache_shape(), step.layer);
    // There is no mask, so each row attends as if it were the last.
    for (size_t row = 0; row < x.count; ++row) {
      backend().Attend(padded_, absorbed_.Slice(row, 1), step.first + x.count - 1, blocks,
                       attended_.Slice(row, 1));
    }
    backend().ExpandValues(padded_, expansion, attended_.Slice(0, x.count), heads);
    return heads;
  }

  MlaConfig mla_;
  MlaShape padded_;          // Its value_dim is a multiple of kWidthStep.
  Rows entries_;             // [kBatchRows, cache_dim]
  Rows low_rank_;            // [rows, query_rank]
  Rows queries_, absorbed_;  // [rows, heads * query_dim], [rows, heads * cache_dim]
  Rows attended_, heads_;    // [rows, heads * latent_dim], [rows, heads * value_dim]
};

}  // namespace

std::unique_ptr<LayerStack> MakeMlaStack(const DenseConfig& config, const std::string& prefix,
                                         Backend& backend) {
  return std::make_unique<MlaStack>(config, std::get<MlaConfig>(config.attention), prefix, backend);
}

}  // namespace deltafin
