#include "engine/engine.h"

#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "cluster/cluster.h"
#include "draft/open_drafters.h"
#include "engine/loading/cache_folder.h"
#include "engine/loading/load.h"
#include "engine/loading/saved_heat.h"
#include "engine/scheduler.h"
#include "hub/expert_stream.h"
#include "plan/sharing.h"
#include "runtime/loaded_model.h"

namespace deltafin {
namespace {

// The context length assumed when planning how many requests run together.
constexpr size_t kUsualContext = 2048;

size_t ChooseParallel(LoadedModel& model, const EngineOptions& options) {
  if (options.parallel) return *options.parallel;
  const size_t context = std::min(kUsualContext, model.config().context);
  return plan::ChooseSharing(model, context, options.most_requests).requests;
}

std::unique_ptr<PrefixCache> OpenPrefixCache(LoadedModel& model, const EngineOptions& options,
                                             const DraftCache::Shape& draft_shape) {
  if (options.no_prefix_cache) return nullptr;
  std::optional<PrefixFolder> folder;
  try {
    if (options.prefix_cache_bytes > 0) {
      folder.emplace(FindCacheFolder(options, "prefixes"), MakerOf(model, options.spine),
                     draft_shape, options.prefix_cache_bytes);
    }
  } catch (const Error& error) {
    Notice(DescribeUnsaved("prefixes are not saved on disk", error));
  }
  return std::make_unique<PrefixCache>(model, std::move(folder), options.most_requests > 1);
}

std::unique_ptr<Scheduler> MakeScheduler(LoadedModel& model, VisionEncoder& encoder,
                                         const EngineOptions& options) {
  const size_t parallel = ChooseParallel(model, options);
  draft::Drafting drafting(draft::OpenDrafters(model, options.model, options.draft), options.draft,
                           draft::SettingOf(model));
  std::unique_ptr<PrefixCache> prefixes = OpenPrefixCache(model, options, drafting.cache_shape());
  return std::make_unique<Scheduler>(model, encoder, parallel, std::move(prefixes),
                                     std::move(drafting));
}

}  // namespace

Engine::Engine(const EngineOptions& options)
    : Engine(LoadModel(hub::OpenModelToRun(options.model), options), options) {}

Engine::Engine(std::unique_ptr<LoadedModel> model, const EngineOptions& options)
    : model_(std::move(model)),
      saved_heat_(std::make_unique<SavedHeat>(options, model_->own_experts())),
      encoder_(std::make_unique<VisionEncoder>(*model_, options.model)),
      scheduler_(MakeScheduler(*model_, *encoder_, options)),
      spine_(options.spine),
      pace_gb_s_(options.pace_gb_s),
      demand_of_loading_(model_->reader().Demand()),
      signature_(MakerOf(*model_, spine_).Signature()),
      device_(model_->backend().Describe()) {
  if (cluster::Cluster* cluster = model_->cluster()) cluster->ShareHeat();
  if (const std::string& caution = model_->catalog().provenance.caution; !caution.empty()) {
    Notice(caution);
  }
  if (spine_ == SpineForm::kInt8) {
    Notice("--spine int8 is lossy: it rounds the weights, so the text can differ from the model's");
  }
  if (options.cache_type == CacheType::kBf16) {
    Notice(
        "--cache-type bf16 is lossy: it rounds the cache, so the text can differ from the model's");
  }
}

Engine::Engine(std::unique_ptr<LoadedModel> model, size_t parallel)
    : Engine(std::move(model), parallel, draft::Drafting()) {}

Engine::Engine(std::unique_ptr<LoadedModel> model, size_t parallel, draft::Drafting drafting)
    : model_(std::move(model)),
      encoder_(std::make_unique<VisionEncoder>(*model_, "")),
      scheduler_(
          std::make_unique<Scheduler>(*model_, *encoder_, parallel, nullptr, std::move(drafting))),
      demand_of_loading_(model_->reader().Demand()),
      device_(model_->backend().Describe()) {}

Engine::~Engine() = default;

void Engine::Check(const GenerateRequest& request) const {
  model_->catalog().provenance.watch.RequireUnchanged();
  const ModelConfig& config = model_->config();
  if (request.prompt.empty()) {
    Fail(ErrorKind::kInvalidInput, "the prompt is empty; give it at least one token");
  }
  if (request.prompt.size() > config.context) {
    Fail(ErrorKind::kInvalidInput, "the prompt has {} tokens, and this model takes {}; shorten it",
         request.prompt.size(), config.context);
  }
  for (const TokenId token : request.prompt) config.RequireInVocabulary(token);
  model_->RequireContext(request.prompt.size());
  if (const std::span<const PromptImage> images = request.images; !images.empty()) {
    model_->RequireRoom(model_->NeedOfPass(1, request.prompt.size()) + encoder_->Need(images),
                        "this model and the prompt's images");
  }
  request.logits_processor.RequireWithin(config.vocab);
}

void Engine::RequireRoomFor(const PromptImage& image) const {
  model_->RequireRoom(model_->NeedOfPass(1, image.rows) + encoder_->Need({&image, 1}), image.name);
}

void Engine::Submit(GenerateRequest request) {
  Check(request);
  scheduler_->Add(std::move(request));
}

void Engine::Step(const std::function<void()>& meanwhile) {
  const size_t before = unfinished();
  scheduler_->Step(meanwhile);
  if (saved_heat_ && unfinished() < before) saved_heat_->Save();
  RequireRanks();
}

void Engine::RequireRanks() const {
  if (const cluster::Cluster* cluster = model_->cluster()) cluster->link().RequireAll();
}

void Engine::SetAside(size_t bytes, std::string_view purpose) {
  const MemoryNeed need = model_->NeedOfPass(1, 1) + MemoryNeed{.host_bytes = bytes};
  if (bytes > 0) model_->RequireRoom(need, purpose);
  set_aside_ = {};
  if (bytes == 0) return;
  scheduler_->MakeRoom([&] { return model_->model().HasRoom({}, need); });
  set_aside_ = model_->backend().host_memory().Reserve(bytes, purpose);
}

GenerateResult Engine::Generate(GenerateRequest request) {
  const auto ended = std::make_shared<std::optional<GenerateResult>>();
  request.on_end = [ended](GenerateResult result) { *ended = std::move(result); };
  Submit(std::move(request));
  std::optional<GenerateResult>& result = *ended;
  while (!result) Step();
  if (result->error) std::rethrow_exception(result->error);
  return std::move(*result);
}

const ImageIntake& Engine::images() const { return encoder_->intake(); }
size_t Engine::unfinished() const { return scheduler_->unfinished(); }
size_t Engine::longest_context() const { return model_->longest_context(); }
size_t Engine::vocabulary_size() const { return model_->config().vocab; }
size_t Engine::parallel() const { return scheduler_->parallel(); }

EngineStats Engine::Stats() const {
  ExpertCounts experts = model_->own_experts().counts();
  std::vector<EngineStats::Rank> ranks;
  bool is_verified = model_->catalog().provenance.is_verified;
  if (const cluster::Cluster* cluster = model_->cluster()) {
    is_verified = cluster->is_verified();
    for (const auto& [host, member, counts, traffic] : cluster->Stats()) {
      if (!ranks.empty()) experts += counts;
      ranks.push_back({host, member.share.ToString(), member.device, counts.uses, counts.hits,
                       counts.reads, counts.bytes_read, traffic.sent_bytes,
                       traffic.received_bytes});
    }
  }
  const io::ReadDemand demand = model_->reader().Demand();
  EngineStats stats = {.device = device_,
                       .spine = spine_,
                       .cache_type = model_->config().mla.cache_type,
                       .is_verified = is_verified,
                       .pace_gb_s = pace_gb_s_,
                       .passes = scheduler_->counts().passes,
                       .drafted = scheduler_->counts().drafted,
                       .accepted = scheduler_->counts().accepted,
                       .expert_uses = experts.uses,
                       .expert_hits = experts.hits,
                       .expert_reads = experts.reads,
                       .expert_bytes_read = experts.bytes_read,
                       .guesses = experts.guesses,
                       .prefetches_used = experts.prefetches_used,
                       .demand_s = demand.seconds - demand_of_loading_.seconds,
                       .demand_bytes = demand.bytes - demand_of_loading_.bytes,
                       .spine_bytes_read = model_->weights().spine().bytes_read(),
                       .uploaded_bytes = model_->weights().loader().uploaded_bytes(),
                       .ram_budget_bytes = model_->backend().host_memory().budget_bytes()};
  if (const std::shared_ptr<ExpertSupply>& supply = model_->catalog().supply) {
    stats.experts_fetched = supply->counts().experts;
    stats.fetched_bytes = supply->counts().bytes;
  }
  Backend& backend = model_->backend();
  for (const MemoryPool* pool : TiersOf(backend)) {
    const size_t spine_bytes = model_->weights().spine().HeldBytes(stats.tiers.size());
    const size_t expert_bytes = model_->weights().experts().cache(stats.tiers.size()).HeldBytes();
    stats.tiers.push_back(
        {pool != &backend.host_memory(), pool->budget_bytes(), spine_bytes, expert_bytes,
         pool->used_bytes() - std::min(pool->used_bytes(), spine_bytes + expert_bytes)});
  }
  stats.drives = DriveStats();
  stats.ranks = std::move(ranks);
  return stats;
}

std::vector<EngineStats::Drive> Engine::DriveStats() const { return model_->reader().Use(); }

bool Engine::HasModelChanged() const { return model_->catalog().provenance.watch.has_changed(); }

}  // namespace deltafin
