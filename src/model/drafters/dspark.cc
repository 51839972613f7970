#include "model/drafters/dspark.h"

#include <algorithm>
#include <numeric>

#include "base/portable_math.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr size_t kObservedRows = LayerStack::kBatchRows;
constexpr const char* kMarkovIn = "markov_head.markov_w1.weight";
constexpr const char* kMarkovOut = "markov_head.markov_w2.weight";

// The tensors that the two kinds of DSpark name differently.
struct OuterNames {
  const char* context_projection;
  const char* context_norm;
  const char* final_norm;
};

OuterNames NamesOf(const DsparkConfig& config) {
  if (std::holds_alternative<GqaConfig>(config.attention))
    return {"fc.weight", "hidden_norm.weight", "norm.weight"};
  return {"context_proj.weight", "context_norm.weight", "final_norm.weight"};
}

std::vector<DenseTensor> ListContext(const DsparkConfig& config, const LayerStack& layers) {
  const OuterNames names = NamesOf(config);
  std::vector<DenseTensor> tensors = {
      {names.context_projection, {config.hidden, config.tap_layers.size() * config.hidden}},
      {names.context_norm, {config.hidden}}};
  layers.ListEntryTensors(tensors);
  return tensors;
}

std::vector<DenseTensor> ListBody(const DsparkConfig& config, const LayerStack& layers) {
  std::vector<DenseTensor> tensors = {{NamesOf(config).final_norm, {config.hidden}},
                                      {kMarkovIn, {config.vocab, config.markov_rank}},
                                      {kMarkovOut, {config.vocab, config.markov_rank}}};
  layers.ListOtherTensors(tensors);
  return tensors;
}

std::vector<float> ReadConfidenceHead(const ModelFiles& files, size_t inputs) {
  std::vector<float> values;
  if (inputs == 0) return values;
  for (const auto& [name, shape] : {std::pair("confidence_head.proj.weight", Shape{1, inputs}),
                                    {"confidence_head.proj.bias", {1}}}) {
    files.RequireTensor(name, shape);
    std::vector<std::byte> stored(2 * CountValues(shape));
    files.ReadTensor(name, 0, stored);
    for (size_t i = 0; i < CountValues(shape); ++i) values.push_back(LoadBf16(stored.data(), i));
  }
  return values;
}

// The logit of the probability that a softmax gives to `best`.
float LogOdds(std::span<const float> logits, size_t best) {
  double others = 0;
  for (size_t token = 0; token < logits.size(); ++token)
    others += token == best ? 0 : portable::Exp(logits[token] - logits[best]);
  return static_cast<float>(-portable::Log(others));
}

}  // namespace

Dspark::Dspark(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files,
               Backend& backend)
    : config_(std::move(config)),
      backend_(backend),
      layers_(LayerStack::Make(config_, "", backend)),
      cache_shape_(layers_->cache_shape()),
      context_(files, ListContext(config_, *layers_), backend),
      body_(files, ListBody(config_, *layers_), backend),
      confidence_(ReadConfidenceHead(*files, config_.confidence_inputs)) {
  cache_shape_.fingerprint = files->fingerprint();
  Arena counting(nullptr);
  LayOut(counting);
  workspace_bytes_ = counting.peak_bytes();
}

void Dspark::LayOut(Arena& arena) {
  space_ = {.taps = arena.Take(kObservedRows, config_.tap_layers.size() * config_.hidden),
            .context = arena.Take(kObservedRows, config_.hidden),
            .sum = arena.Take(kBlockRows, config_.hidden),
            .markov = arena.Take(1, config_.markov_rank),
            .logits = arena.Take(kBlockRows, config_.vocab),
            .markov_logits = arena.Take(1, config_.vocab)};
  layers_->LayOut(arena, kBlockRows);
}

size_t Dspark::BytesToObserve() const {
  return context_.is_loaded() ? 0 : context_.bytes() + backend_.pool().Footprint(workspace_bytes_);
}
size_t Dspark::BytesToDraft() const {
  return BytesToObserve() + (body_.is_loaded() ? 0 : body_.bytes());
}

bool Dspark::UnloadBody() {
  const bool held = body_.is_loaded();
  body_.Unload();
  return held;
}

bool Dspark::UnloadAll() {
  const bool held = UnloadBody() || context_.is_loaded();
  context_.Unload();
  space_memory_ = {};
  return held;
}

void Dspark::LoadContext() {
  if (context_.is_loaded()) return;
  space_memory_ = backend_.pool().Allocate(workspace_bytes_, "a drafter's activations");
  Arena arena(space_memory_.floats());
  LayOut(arena);
  context_.Load("a drafter");
}

void Dspark::Observe(std::span<const std::span<const float>> taps, size_t first,
                     DraftCache& cache) {
  LoadContext();
  const OuterNames names = NamesOf(config_);
  const size_t hidden = config_.hidden;
  const size_t count = taps.front().size() / hidden;
  cache.Prepare(cache_shape_, backend_, first, first + count);
  for (size_t done = 0; done < count; done += kObservedRows) {
    const size_t rows = std::min(kObservedRows, count - done);
    const Rows joined = space_.taps.Slice(0, rows);
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      backend_.Write(taps[tap].subspan(done * hidden, rows * hidden),
                     joined.Columns(tap * hidden, hidden));
    }
    const Rows context = space_.context.Slice(0, rows);
    backend_.MatMul(context_.Matrix(names.context_projection), joined, context);
    backend_.RmsNorm(context, context_.Vector(names.context_norm), config_.norm_eps, context);
    layers_->WriteContext(context_, context, first + done, cache);
  }
}

Dspark::Block Dspark::Draft(TokenId anchor, size_t position, size_t most, DraftCache& cache,
                            ModelEnds& ends) {
  LoadContext();
  if (!body_.is_loaded()) body_.Load("a drafter");
  const size_t drafts = std::min(most, config_.block_rows);
  const Rows sum = space_.sum.Slice(0, layers_->is_causal() ? drafts : config_.block_rows);
  // The block's own entries lie after the context, until the true ones take their places.
  cache.Prepare(cache_shape_, backend_, position, position + sum.count);
  std::vector<TokenId> tokens(sum.count, config_.mask_token);
  tokens.front() = anchor;
  ends.Embed(tokens, sum);
  layers_->Run(context_, body_, position, cache, sum);
  backend_.RmsNorm(sum, body_.Vector(NamesOf(config_).final_norm), config_.norm_eps, sum);
  ends.ApplyHead(sum, space_.logits.Slice(0, sum.count));
  return ReadOut(anchor, drafts);
}

// Each drafted token depends on the one before it through the Markov head alone.
Dspark::Block Dspark::ReadOut(TokenId anchor, size_t most) {
  Block block = {.logits = std::vector<float>(most * config_.vocab)};
  std::vector<float> markov_logits(config_.vocab);
  for (size_t row = 0; row < most; ++row) {
    const std::vector<float> previous =
        body_.Row(kMarkovIn, row == 0 ? anchor : block.tokens.back());
    backend_.Write(previous, space_.markov);
    backend_.MatMul(body_.Matrix(kMarkovOut), space_.markov, space_.markov_logits);
    const std::span<float> logits =
        std::span(block.logits).subspan(row * config_.vocab, config_.vocab);
    backend_.Read(space_.logits.Slice(row, 1), logits);
    backend_.Read(space_.markov_logits, markov_logits);
    std::ranges::transform(logits, markov_logits, logits.begin(), std::plus());
    const size_t best = std::ranges::max_element(logits) - logits.begin();
    block.tokens.push_back(static_cast<TokenId>(best));
    block.confidence_logits.push_back(confidence_.empty() ? LogOdds(logits, best)
                                                          : ReadConfidence(row, previous));
  }
  return block;
}

float Dspark::ReadConfidence(size_t row, std::span<const float> previous) {
  std::vector<float> inputs(config_.hidden);
  backend_.Read(space_.sum.Slice(row, 1), inputs);
  inputs.insert(inputs.end(), previous.begin(), previous.end());
  return static_cast<float>(std::inner_product(confidence_.begin(), confidence_.end() - 1,
                                               inputs.begin(), double{confidence_.back()}));
}

}  // namespace deltafin
