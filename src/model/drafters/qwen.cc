#include "model/drafters/qwen.h"

#include <algorithm>

namespace deltafin {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

std::vector<DenseTensor> ListTensors(const QwenConfig& config, const LayerStack& layers) {
  std::vector<DenseTensor> tensors = {{kEmbedding, {config.vocab, config.hidden}},
                                      {"model.norm.weight", {config.hidden}}};
  if (!config.ties_embedding) tensors.push_back({kHead, {config.vocab, config.hidden}});
  layers.ListEntryTensors(tensors);
  layers.ListOtherTensors(tensors);
  return tensors;
}

}  // namespace

Qwen::Qwen(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, Backend& backend)
    : config_(std::move(config)),
      backend_(backend),
      layers_(LayerStack::Make(config_, "model.", backend)),
      weights_(files, ListTensors(config_, *layers_), backend) {
  Arena counting(nullptr);
  LayOut(counting);
  workspace_bytes_ = counting.peak_bytes();
}

void Qwen::LayOut(Arena& arena) {
  sum_ = arena.Take(LayerStack::kBatchRows, config_.hidden);
  logits_ = arena.Take(1, config_.vocab);
  layers_->LayOut(arena, LayerStack::kBatchRows);
}

size_t Qwen::BytesToRun(size_t length) const {
  return (weights_.is_loaded() ? 0
                               : weights_.bytes() + backend_.pool().Footprint(workspace_bytes_)) +
         cache_.GrowthBytes(cache_shape(), backend_.pool(), 0, length);
}

size_t Qwen::held_bytes() const {
  return weights_.is_loaded() ? weights_.bytes() + workspace_bytes_ +
                                    cache_.blocks().size() * cache_shape().block_bytes()
                              : 0;
}

bool Qwen::Unload() {
  const bool held = weights_.is_loaded();
  weights_.Unload();
  workspace_ = {};
  cache_ = {};
  cached_.clear();
  return held;
}

std::vector<float> Qwen::NextLogits(std::span<const TokenId> text) {
  if (!weights_.is_loaded()) {
    workspace_ = backend_.pool().Allocate(workspace_bytes_, "a drafter's activations");
    Arena arena(workspace_.floats());
    LayOut(arena);
    weights_.Load("a drafter");
  }
  cached_.resize(std::ranges::mismatch(cached_, text.first(text.size() - 1)).in1 - cached_.begin());
  cache_.Prepare(cache_shape(), backend_, cached_.size(), text.size());
  size_t rows = 0;
  while (cached_.size() < text.size()) {
    rows = std::min(LayerStack::kBatchRows, text.size() - cached_.size());
    RunRows(text.subspan(cached_.size(), rows));
  }
  const Rows last = sum_.Slice(rows - 1, 1);
  backend_.RmsNorm(last, weights_.Vector("model.norm.weight"), config_.norm_eps, last);
  backend_.MatMul(weights_.Matrix(config_.ties_embedding ? kEmbedding : kHead), last, logits_);
  std::vector<float> logits(config_.vocab);
  backend_.Read(logits_, logits);
  return logits;
}

void Qwen::RunRows(std::span<const TokenId> tokens) {
  const Rows sum = sum_.Slice(0, tokens.size());
  for (size_t row = 0; row < tokens.size(); ++row)
    backend_.Write(weights_.Row(kEmbedding, tokens[row]), sum.Slice(row, 1));
  layers_->Run(weights_, weights_, cached_.size(), cache_, sum);
  cached_.insert(cached_.end(), tokens.begin(), tokens.end());
  computed_rows_ += tokens.size();
}

}  // namespace deltafin
