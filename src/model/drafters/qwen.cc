#include "model/drafters/qwen.h"

#include <fmt/format.h>

#include <algorithm>

namespace deltafin {
namespace {

constexpr size_t kBatchRows = 64;
constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

std::string QwenLayerName(size_t layer) { return fmt::format("model.layers.{}.", layer); }
std::string QwenAttentionName(size_t layer, std::string_view part) {
  return fmt::format("model.layers.{}.self_attn.{}.weight", layer, part);
}

// Qwen's RoPE pairs value i of a head with value i + half. This permutation makes them neighbours,
// in queries and keys alike, which changes no score.
std::vector<size_t> PairUp(size_t heads, size_t head_dim) {
  std::vector<size_t> picks(heads * head_dim);
  for (size_t i = 0; i < picks.size(); ++i) {
    picks[i] = RoundDown(i, head_dim) + i % head_dim / 2 + i % 2 * head_dim / 2;
  }
  return picks;
}

std::vector<DenseTensor> ListTensors(const QwenConfig& config) {
  const size_t dim = config.head_dim;
  std::vector<DenseTensor> tensors = {{kEmbedding, {config.vocab, config.hidden}},
                                      {"model.norm.weight", {config.hidden}}};
  if (!config.ties_embedding) tensors.push_back({kHead, {config.vocab, config.hidden}});
  for (size_t layer = 0; layer < config.layers; ++layer) {
    std::ranges::move(DenseMlp::ListTensors(QwenLayerName(layer), config.hidden, config.mlp_hidden),
                      std::back_inserter(tensors));
    tensors.insert(tensors.end(),
                   {{QwenAttentionName(layer, "q_proj"),
                     {config.heads * dim, config.hidden},
                     PairUp(config.heads, dim)},
                    {QwenAttentionName(layer, "k_proj"),
                     {config.key_heads * dim, config.hidden},
                     PairUp(config.key_heads, dim)},
                    {QwenAttentionName(layer, "q_norm"), {dim}, PairUp(1, dim)},
                    {QwenAttentionName(layer, "k_norm"), {dim}, PairUp(1, dim)},
                    {QwenAttentionName(layer, "v_proj"), {config.key_heads * dim, config.hidden}},
                    {QwenAttentionName(layer, "o_proj"), {config.hidden, config.heads * dim}}});
  }
  return tensors;
}

// Views [rows, heads * head_dim] as [rows * heads, head_dim].
Rows ByHeads(Rows dense, size_t head_dim) {
  return Rows::Dense(dense.data, dense.count * dense.width / head_dim, head_dim);
}

}  // namespace

Qwen::Qwen(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend)
    : config_(std::move(config)),
      cache_shape_{config_.layers * config_.key_heads, 2 * config_.head_dim},
      backend_(backend),
      weights_(files, ListTensors(config_), backend) {}

Qwen::Workspace Qwen::LayOut(Arena& arena) const {
  const auto take = [&](size_t width) { return arena.Take(kBatchRows, width); };
  const size_t query_width = config_.heads * config_.head_dim;
  const size_t key_width = config_.key_heads * config_.head_dim;
  return {.sum = take(config_.hidden),
          .cos_sin = take(config_.head_dim),
          .queries = take(query_width),
          .keys = take(key_width),
          .values = take(key_width),
          .wide_queries = take(2 * query_width),
          .entries = take(2 * key_width),
          .attended = take(query_width),
          .logits = arena.Take(1, config_.vocab),
          .mlp = {take(config_.hidden), take(config_.mlp_hidden), take(config_.mlp_hidden)}};
}

size_t Qwen::WorkspaceBytes() const {
  Arena arena(nullptr);
  LayOut(arena);
  return arena.peak_bytes();
}

size_t Qwen::BytesToRun(size_t length) const {
  return (weights_.is_loaded() ? 0
                               : weights_.bytes() + backend_.pool().Footprint(WorkspaceBytes())) +
         cache_.GrowthBytes(cache_shape_, backend_.pool(), 0, length);
}

size_t Qwen::held_bytes() const {
  return weights_.is_loaded() ? weights_.bytes() + WorkspaceBytes() +
                                    cache_.blocks().size() * cache_shape_.block_bytes()
                              : 0;
}

bool Qwen::Unload() {
  const bool held = weights_.is_loaded();
  weights_.Unload();
  space_memory_ = {};
  cache_ = {};
  cached_.clear();
  return held;
}

std::vector<float> Qwen::NextLogits(std::span<const TokenId> text) {
  if (!weights_.is_loaded()) {
    space_memory_ = backend_.pool().Allocate(WorkspaceBytes(), "a drafter's activations");
    Arena arena(space_memory_.floats());
    space_ = LayOut(arena);
    backend_.Zero(space_.wide_queries);
    weights_.Load("a drafter");
  }
  cached_.resize(std::ranges::mismatch(cached_, text.first(text.size() - 1)).in1 - cached_.begin());
  cache_.Prepare(cache_shape_, backend_, cached_.size(), text.size());
  size_t rows = 0;
  while (cached_.size() < text.size()) {
    rows = std::min(kBatchRows, text.size() - cached_.size());
    RunRows(text.subspan(cached_.size(), rows));
  }
  const Rows last = space_.sum.Slice(rows - 1, 1);
  backend_.RmsNorm(last, weights_.Vector("model.norm.weight"), config_.norm_eps, last);
  backend_.MatMul(weights_.Matrix(config_.ties_embedding ? kEmbedding : kHead), last,
                  space_.logits);
  std::vector<float> logits(config_.vocab);
  backend_.Read(space_.logits, logits);
  return logits;
}

void Qwen::RunRows(std::span<const TokenId> tokens) {
  const size_t rows = tokens.size();
  const Rows sum = space_.sum.Slice(0, rows);
  const DenseMlp mlp = {space_.mlp.x.Slice(0, rows), space_.mlp.gate.Slice(0, rows),
                        space_.mlp.up.Slice(0, rows)};
  for (size_t row = 0; row < rows; ++row)
    backend_.Write(weights_.Row(kEmbedding, tokens[row]), sum.Slice(row, 1));
  WriteCosSin(backend_, config_.frequencies, cached_.size(), space_.cos_sin.Slice(0, rows));
  for (size_t layer = 0; layer < config_.layers; ++layer) {
    backend_.RmsNorm(sum, weights_.Vector(QwenLayerName(layer) + "input_layernorm.weight"),
                     config_.norm_eps, mlp.x);
    Attend(layer, rows);
    backend_.MatMul(weights_.Matrix(QwenAttentionName(layer, "o_proj")),
                    space_.attended.Slice(0, rows), mlp.x);
    backend_.Add(mlp.x, sum);
    mlp.Run(backend_, weights_, QwenLayerName(layer), config_.norm_eps, sum);
  }
  cached_.insert(cached_.end(), tokens.begin(), tokens.end());
  computed_rows_ += rows;
}

// Runs each KV head as latent attention whose latent is the value, and whose shared key is the key.
// A query has zeros where it would meet the value.
void Qwen::Attend(size_t layer, size_t rows) {
  const size_t dim = config_.head_dim;
  const Rows x = space_.mlp.x.Slice(0, rows);
  const auto project_and_rotate = [&](std::string_view prefix, Rows out, Rows wide) {
    backend_.MatMul(weights_.Matrix(QwenAttentionName(layer, fmt::format("{}_proj", prefix))), x,
                    out);
    backend_.RmsNorm(ByHeads(out, dim),
                     weights_.Vector(QwenAttentionName(layer, fmt::format("{}_norm", prefix))),
                     config_.norm_eps, ByHeads(out, dim));
    backend_.ApplyRope(space_.cos_sin.Slice(0, rows), dim, out);
    backend_.Copy(ByHeads(out, dim), ByHeads(wide, 2 * dim).Columns(dim, dim));
  };
  const Rows queries = space_.wide_queries.Slice(0, rows);
  const Rows entries = space_.entries.Slice(0, rows);
  const Rows values = space_.values.Slice(0, rows);
  project_and_rotate("q", space_.queries.Slice(0, rows), queries);
  project_and_rotate("k", space_.keys.Slice(0, rows), entries);
  backend_.MatMul(weights_.Matrix(QwenAttentionName(layer, "v_proj")), x, values);
  backend_.Copy(ByHeads(values, dim), ByHeads(entries, 2 * dim).Columns(0, dim));

  const size_t group = config_.heads / config_.key_heads;
  const MlaShape shape = {.heads = group, .latent_dim = dim, .shared_key_dim = dim};
  for (size_t head = 0; head < config_.key_heads; ++head) {
    const size_t plane = layer * config_.key_heads + head;
    cache_.Write(cache_shape_, backend_, plane, cached_.size(),
                 entries.Columns(head * 2 * dim, 2 * dim));
    backend_.Attend(shape, queries.Columns(head * group * 2 * dim, group * 2 * dim), cached_.size(),
                    cache_.LayerBlocks(cache_shape_, plane),
                    space_.attended.Slice(0, rows).Columns(head * group * dim, group * dim));
  }
}

}  // namespace deltafin
