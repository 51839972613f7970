#include "model/drafters/dspark.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr size_t kObservedRows = 64;  // The batch size of Observe.
constexpr const char* kMarkovIn = "markov_head.markov_w1.weight";
constexpr const char* kMarkovOut = "markov_head.markov_w2.weight";

std::string DsparkLayerName(size_t layer) { return fmt::format("layers.{}.", layer); }
std::string DsparkAttentionName(size_t layer, std::string_view part) {
  return fmt::format("layers.{}.self_attn.{}.weight", layer, part);
}

MlaShape Padded(MlaShape shape) {
  shape.value_dim = RoundUp(shape.value_dim, kWidthStep);
  return shape;
}

// Indices of `count` groups of `size`, each followed by `zeros` of kZero. Empty without zeros.
std::vector<size_t> WithZeros(size_t count, size_t size, size_t zeros) {
  std::vector<size_t> picks;
  for (size_t i = 0; i < count * (size + zeros) && zeros > 0; ++i) {
    const size_t within = i % (size + zeros);
    picks.push_back(within < size ? i / (size + zeros) * size + within : DenseTensor::kZero);
  }
  return picks;
}

std::vector<DenseTensor> ListContext(const DsparkConfig& config) {
  std::vector<DenseTensor> tensors = {
      {"context_proj.weight", {config.hidden, config.tap_layers.size() * config.hidden}},
      {"context_norm.weight", {config.hidden}}};
  for (size_t layer = 0; layer < config.layers; ++layer) {
    tensors.push_back({DsparkAttentionName(layer, "kv_a_proj_with_mqa"),
                       {config.mla.cache_dim(), config.hidden}});
    tensors.push_back({DsparkAttentionName(layer, "kv_a_layernorm"), {config.mla.latent_dim}});
  }
  return tensors;
}

std::vector<DenseTensor> ListBody(const DsparkConfig& config) {
  const MlaShape& mla = config.mla;
  const size_t zeros = Padded(mla).value_dim - mla.value_dim;
  const size_t expanded = mla.key_dim + mla.value_dim;
  std::vector<DenseTensor> tensors = {{"final_norm.weight", {config.hidden}},
                                      {kMarkovIn, {config.vocab, config.markov_rank}},
                                      {kMarkovOut, {config.vocab, config.markov_rank}}};
  for (size_t layer = 0; layer < config.layers; ++layer) {
    std::ranges::move(
        DenseMlp::ListTensors(DsparkLayerName(layer), config.hidden, config.mlp_hidden),
        std::back_inserter(tensors));
    tensors.insert(
        tensors.end(),
        {{DsparkAttentionName(layer, "q_a_proj"), {config.query_rank, config.hidden}},
         // Scaling the queries scales the scores.
         {.name = DsparkAttentionName(layer, "q_a_layernorm"),
          .shape = {config.query_rank},
          .factor = config.score_factor},
         {DsparkAttentionName(layer, "q_b_proj"), {mla.heads * mla.query_dim(), config.query_rank}},
         {DsparkAttentionName(layer, "kv_b_proj"),
          {mla.heads * expanded, mla.latent_dim},
          WithZeros(mla.heads, expanded, zeros)},
         {DsparkAttentionName(layer, "o_proj"),
          {config.hidden, mla.heads * mla.value_dim},
          {},
          WithZeros(mla.heads, mla.value_dim, zeros)}});
  }
  return tensors;
}

std::vector<float> ReadConfidenceHead(const ModelFiles& files, size_t inputs) {
  std::vector<float> values;
  for (const auto& [name, shape] : {std::pair("confidence_head.proj.weight", Shape{1, inputs}),
                                    {"confidence_head.proj.bias", {1}}}) {
    files.RequireTensor(name, shape);
    std::vector<std::byte> stored(2 * CountValues(shape));
    files.ReadTensor(name, 0, stored);
    for (size_t i = 0; i < CountValues(shape); ++i) values.push_back(LoadBf16(stored.data(), i));
  }
  return values;
}

}  // namespace

Dspark::Dspark(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files,
               Backend& backend)
    : config_(std::move(config)),
      mla_(Padded(config_.mla)),
      cache_shape_{config_.layers, mla_.cache_dim(), files->fingerprint()},
      backend_(backend),
      context_(files, ListContext(config_), backend),
      body_(files, ListBody(config_), backend),
      confidence_(ReadConfidenceHead(*files, config_.hidden + config_.markov_rank)) {}

Dspark::Workspace Dspark::LayOut(Arena& arena) const {
  const auto block = [&](size_t width) { return arena.Take(kBlockRows, width); };
  return {.taps = arena.Take(kObservedRows, config_.tap_layers.size() * config_.hidden),
          .context = arena.Take(kObservedRows, config_.hidden),
          .entries = arena.Take(kObservedRows, mla_.cache_dim()),
          .cos_sin = arena.Take(kObservedRows, mla_.shared_key_dim),
          .sum = block(config_.hidden),
          .low_rank = block(config_.query_rank),
          .queries = block(mla_.heads * mla_.query_dim()),
          .absorbed = block(mla_.heads * mla_.cache_dim()),
          .attended = block(mla_.heads * mla_.latent_dim),
          .heads = block(mla_.heads * mla_.value_dim),
          .markov = arena.Take(1, config_.markov_rank),
          .logits = block(config_.vocab),
          .markov_logits = arena.Take(1, config_.vocab),
          .mlp = {block(config_.hidden), block(config_.mlp_hidden), block(config_.mlp_hidden)}};
}

size_t Dspark::WorkspaceBytes() const {
  Arena arena(nullptr);
  LayOut(arena);
  return arena.peak_bytes();
}

size_t Dspark::BytesToObserve() const {
  return context_.is_loaded() ? 0 : context_.bytes() + backend_.pool().Footprint(WorkspaceBytes());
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
  space_memory_ = backend_.pool().Allocate(WorkspaceBytes(), "a drafter's activations");
  Arena arena(space_memory_.floats());
  space_ = LayOut(arena);
  context_.Load("a drafter");
}

void Dspark::Observe(std::span<const std::span<const float>> taps, size_t first,
                     DraftCache& cache) {
  LoadContext();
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
    backend_.MatMul(context_.Matrix("context_proj.weight"), joined, context);
    backend_.RmsNorm(context, context_.Vector("context_norm.weight"), config_.norm_eps, context);
    WriteCosSin(backend_, config_.frequencies, first + done, space_.cos_sin.Slice(0, rows));
    for (size_t layer = 0; layer < config_.layers; ++layer)
      WriteEntries(layer, context, first + done, cache);
  }
}

void Dspark::WriteEntries(size_t layer, Rows x, size_t first, const DraftCache& cache) {
  const Rows entries = space_.entries.Slice(0, x.count);
  const Rows latents = entries.Columns(0, mla_.latent_dim);
  backend_.MatMul(context_.Matrix(DsparkAttentionName(layer, "kv_a_proj_with_mqa")), x, entries);
  backend_.RmsNorm(latents, context_.Vector(DsparkAttentionName(layer, "kv_a_layernorm")),
                   config_.norm_eps, latents);
  backend_.ApplyRope(space_.cos_sin.Slice(0, x.count), entries.width, entries);
  cache.Write(cache_shape_, backend_, layer, first, entries);
}

Dspark::Block Dspark::Draft(TokenId anchor, size_t position, size_t most, DraftCache& cache,
                            ModelEnds& ends) {
  LoadContext();
  if (!body_.is_loaded()) body_.Load("a drafter");
  // The block's own entries lie after the context, until the true ones take their places.
  cache.Prepare(cache_shape_, backend_, position, position + kBlockRows);
  std::vector<TokenId> tokens(kBlockRows, config_.mask_token);
  tokens.front() = anchor;
  ends.Embed(tokens, space_.sum);
  WriteCosSin(backend_, config_.frequencies, position, space_.cos_sin.Slice(0, kBlockRows));
  for (size_t layer = 0; layer < config_.layers; ++layer) RunLayer(layer, position, cache);
  backend_.RmsNorm(space_.sum, body_.Vector("final_norm.weight"), config_.norm_eps, space_.sum);
  ends.ApplyHead(space_.sum, space_.logits);
  return ReadOut(anchor, std::min(most, kBlockRows));
}

void Dspark::RunLayer(size_t layer, size_t position, const DraftCache& cache) {
  const auto matrix = [&](std::string_view part) {
    return body_.Matrix(DsparkAttentionName(layer, part));
  };
  const Rows x = space_.mlp.x;
  backend_.RmsNorm(space_.sum, body_.Vector(DsparkLayerName(layer) + "input_layernorm.weight"),
                   config_.norm_eps, x);
  backend_.MatMul(matrix("q_a_proj"), x, space_.low_rank);
  backend_.RmsNorm(space_.low_rank, body_.Vector(DsparkAttentionName(layer, "q_a_layernorm")),
                   config_.norm_eps, space_.low_rank);
  backend_.MatMul(matrix("q_b_proj"), space_.low_rank, space_.queries);
  backend_.ApplyRope(space_.cos_sin.Slice(0, kBlockRows), mla_.query_dim(), space_.queries);
  WriteEntries(layer, x, position, cache);

  backend_.AbsorbQueries(mla_, matrix("kv_b_proj"), space_.queries, space_.absorbed);
  const std::vector<const float*> blocks = cache.LayerBlocks(cache_shape_, layer);
  // There is no mask, so each row attends as if it were the last.
  for (size_t row = 0; row < kBlockRows; ++row) {
    backend_.Attend(mla_, space_.absorbed.Slice(row, 1), position + kBlockRows - 1, blocks,
                    space_.attended.Slice(row, 1));
  }
  backend_.ExpandValues(mla_, matrix("kv_b_proj"), space_.attended, space_.heads);
  backend_.MatMul(matrix("o_proj"), space_.heads, x);
  backend_.Add(x, space_.sum);
  space_.mlp.Run(backend_, body_, DsparkLayerName(layer), config_.norm_eps, space_.sum);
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
    block.tokens.push_back(static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin()));

    std::vector<float> inputs(config_.hidden);
    backend_.Read(space_.sum.Slice(row, 1), inputs);
    inputs.insert(inputs.end(), previous.begin(), previous.end());
    block.confidence_logits.push_back(std::inner_product(
        inputs.begin(), inputs.end(), confidence_.begin(), double{confidence_.back()}));
  }
  return block;
}

}  // namespace deltafin
