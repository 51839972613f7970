#include "engine/engine.h"

#include <algorithm>

#include "base/console.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "engine/load.h"
#include "engine/saved_heat.h"
#include "hub/expert_stream.h"
#include "model/loaded_model.h"

namespace deltafin {

Engine::Engine(const EngineOptions& options)
    : model_(LoadModel(OpenModelToRun(options.model), options)),
      saved_heat_(std::make_unique<SavedHeat>(options, model_->weights().experts())),
      spine_(options.spine),
      pace_gb_s_(options.pace_gb_s),
      demand_of_loading_(model_->reader().Demand()) {
  if (spine_ == SpineForm::kInt8) {
    Notice("--spine int8 is lossy: it rounds the weights, so the text can differ from the model's");
  }
}

Engine::Engine(std::unique_ptr<LoadedModel> model)
    : model_(std::move(model)), demand_of_loading_(model_->reader().Demand()) {}

Engine::~Engine() = default;

Outcome Engine::Generate(const Generation& generation) {
  Validate(generation);
  Outcome outcome = Decode(generation);
  if (saved_heat_) saved_heat_->Save();
  return outcome;
}

Outcome Engine::Decode(const Generation& generation) {
  const ModelConfig& config = model_->config();
  Outcome outcome;
  const Stopwatch clock;
  try {
    SequenceState state = model_->NewSequence();
    std::vector<float> logits = ReadPrompt(generation, state);
    while (true) {
      const TokenId token = SampleToken(logits, generation.sampling, state.length());
      outcome.tokens.push_back(token);
      const double now_s = clock.seconds();
      if (outcome.tokens.size() == 1) outcome.first_token_s = now_s;
      outcome.decode_s = now_s - outcome.first_token_s;

      const bool go_on = !generation.on_token || generation.on_token(token, logits);
      if (std::ranges::count(config.stop_ids, token) > 0 || !go_on) {
        outcome.ending = Ending::kStop;
        return outcome;
      }
      if (outcome.tokens.size() == generation.max_new || state.length() == config.context) {
        return outcome;
      }
      logits = RunPass(generation, state, {&token, 1}, true);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) {
      outcome.ending = Ending::kCancelled;
    } else if (error.kind() == ErrorKind::kOutOfMemory && !outcome.tokens.empty()) {
      Notice(fmt::format("the text ends here: {}", error.what()));
    } else {
      throw;
    }
  }
  return outcome;
}

EngineStats Engine::Stats() const {
  const ExpertCounts& experts = model_->weights().experts().counts();
  const ReadDemand demand = model_->reader().Demand();
  EngineStats stats = {.device = model_->backend().Describe(),
                       .spine = spine_,
                       .pace_gb_s = pace_gb_s_,
                       .passes = passes_,
                       .expert_uses = experts.uses,
                       .expert_hits = experts.hits,
                       .expert_reads = experts.reads,
                       .expert_bytes_read = experts.bytes_read,
                       .guesses = experts.guesses,
                       .guesses_used = experts.guesses_used,
                       .demand_s = demand.seconds - demand_of_loading_.seconds,
                       .demand_bytes = demand.bytes - demand_of_loading_.bytes,
                       .spine_bytes_read = model_->weights().spine().bytes_read(),
                       .uploaded_bytes = model_->weights().loader().uploaded_bytes(),
                       .ram_budget_bytes = model_->backend().host_memory().budget_bytes()};
  if (const std::shared_ptr<ExpertSupply>& supply = model_->catalog().supply) {
    stats.experts_fetched = supply->counts().experts;
    stats.fetched_bytes = supply->counts().bytes;
  }
  for (const DriveUse& use : model_->reader().Use()) {
    stats.drives.push_back({use.path, use.bytes, use.busy_s});
  }
  return stats;
}

void Engine::Validate(const Generation& generation) const {
  DELTAFIN_ASSERT(generation.max_new > 0);
  const ModelConfig& config = model_->config();
  if (generation.prompt.empty()) {
    Fail(ErrorKind::kInvalidInput, "the prompt is empty; give it at least one token");
  }
  if (generation.prompt.size() > config.context) {
    Fail(ErrorKind::kInvalidInput, "the prompt has {} tokens, and this model takes {}; shorten it",
         generation.prompt.size(), config.context);
  }
  for (const TokenId token : generation.prompt) config.RequireInVocabulary(token);
}

std::vector<float> Engine::ReadPrompt(const Generation& generation, SequenceState& state) {
  const ModelConfig& config = model_->config();
  const size_t route_bytes = config.routed_layers() * config.router.top_k * sizeof(uint32_t);
  const Buffer routes_reserve = model_->backend().host_memory().Reserve(
      generation.on_route ? generation.prompt.size() * route_bytes : 0, "the router trace");

  std::vector<float> logits;
  for (std::span<const TokenId> rest = generation.prompt; !rest.empty();) {
    const size_t rows = model_->model().RowsThatFit(state, rest.size());
    if (rows < rest.size() && state.length() == 0) {
      Notice(fmt::format(
          "the budget holds {} of the prompt's {} tokens at a time, and each pass reads "
          "the experts again; more memory would be faster",
          rows, rest.size()));
    }
    logits = RunPass(generation, state, rest.first(rows), rows == rest.size());
    rest = rest.subspan(rows);
  }
  return logits;
}

std::vector<float> Engine::RunPass(const Generation& generation, SequenceState& state,
                                   std::span<const TokenId> tokens, bool with_logits) {
  const ModelConfig& config = model_->config();
  const size_t start = state.length();
  PassRequest request = {.segments = {{&state}}, .cancellation = generation.cancellation};
  for (const TokenId token : tokens) request.segments[0].rows.push_back({token});
  if (with_logits) request.segments[0].logit_rows = {tokens.size() - 1};

  std::vector<std::vector<uint32_t>> routes;
  if (generation.on_route) {
    request.on_routes = [&](size_t /*layer*/, std::span<const uint32_t> chosen) {
      routes.emplace_back(chosen.begin(), chosen.end());
    };
  }
  if (generation.on_prompt_progress && start < generation.prompt.size()) {
    request.on_progress = [&](size_t layer, double share) {
      generation.on_prompt_progress(
          (start + share * tokens.size()) / generation.prompt.size(),
          fmt::format("layer {} of {}", std::min(layer + 1, config.layers()), config.layers()));
    };
  }
  PassResult result = model_->model().Run(request);
  ++passes_;

  const size_t top_k = config.router.top_k;
  for (size_t row = 0; row < tokens.size(); ++row) {
    for (size_t routed = 0; routed < routes.size(); ++routed) {
      generation.on_route(start + row, config.dense_layers + routed,
                          std::span(routes[routed]).subspan(row * top_k, top_k));
    }
  }
  return std::move(result.logits);
}

}  // namespace deltafin
