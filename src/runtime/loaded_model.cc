#include "runtime/loaded_model.h"

#include <fmt/format.h>

#include "base/bisect.h"
#include "base/counted.h"
#include "cluster/cluster.h"

namespace deltafin {
namespace {

MemoryNeed NeedOfPassIn(const MemoryPool& pool, const ModelConfig& config, size_t rows,
                        size_t length) {
  return Model::PassNeed(config, pool, {.rows = rows, .logit_rows = 1}) +
         MemoryNeed{SequenceState::Bytes(config, pool, length)};
}

std::string DescribeContext(size_t length, size_t longest) {
  return fmt::format("this model and {}{}", Counted(length, "token"),
                     longest > 0 ? fmt::format(" (it holds {})", longest) : "");
}

// With unified memory `ram_bytes` is the only budget, and the GPU's tier is a part of it. Experts
// are kept in both tiers, so none is wasted; the GPU's is the larger as its hits need no copy.
Buffer ReserveUnifiedTier(const Catalog& catalog, Backend& backend, const LoadOptions& options) {
  if (!backend.has_unified_memory()) return {};
  MemoryPool& device = backend.memory();
  MemoryPool& host = backend.host_memory();
  if (device.budget_bytes() == kOpenBudget) {
    const MemoryNeed need = MemoryPlan(catalog, backend, options.weights).minimum() +
                            NeedOfPassIn(device, catalog.config, 1, options.context) +
                            MemoryNeed{device.used_bytes(), host.used_bytes()};
    const size_t spare_bytes =
        options.ram_bytes - std::min(options.ram_bytes, need.backend_bytes + need.host_bytes);
    device.Limit(need.backend_bytes + spare_bytes / 8 * 7, 0, "this model");
  }
  return host.Reserve(device.budget_bytes(), "the GPU's part of the memory");
}

MemoryPlan PlanMemory(const Catalog& catalog, Backend& backend, const LoadOptions& options) {
  MemoryPlan plan(catalog, backend, options.weights);
  const auto need_at = [&](size_t length) {
    return NeedOfPassIn(backend.memory(), catalog.config, 1, length);
  };
  const MemoryNeed sequence = need_at(options.context);
  for (MemoryPool* pool : TiersOf(backend)) {
    const size_t budget = pool == &backend.host_memory() ? options.ram_bytes : pool->budget_bytes();
    const size_t longest = FindLargest(0, options.context, [&](size_t length) {
      return pool->used_bytes() + (plan.minimum() + need_at(length)).In(backend, *pool) <= budget;
    });
    pool->Limit(budget, (plan.minimum() + sequence).In(backend, *pool),
                options.context > kCacheBlockPositions ? DescribeContext(options.context, longest)
                                                       : "this model");
  }
  plan.Widen(sequence);
  return plan;
}

}  // namespace

LoadedModel::LoadedModel(Catalog catalog, std::unique_ptr<io::Disk> disk,
                         std::unique_ptr<Backend> backend, const LoadOptions& options)
    : catalog_(std::move(catalog)),
      backend_(std::move(backend)),
      program_reserve_(backend_->host_memory().Reserve(options.program_bytes, "the program")),
      unified_reserve_(ReserveUnifiedTier(catalog_, *backend_, options)),
      reader_(catalog_.table, std::move(disk)),
      weights_(catalog_, reader_, *backend_, PlanMemory(catalog_, *backend_, options)),
      model_(config(), *backend_, weights_, weights_.experts()),
      loaded_context_(options.context) {
  MeasureRoom();
}

LoadedModel::~LoadedModel() = default;

void LoadedModel::Lead(JobOptions job) {
  std::unique_ptr<cluster::ExpertHost> host;
  if (job.cpu) {
    const Residency::Tier ram = weights_.Foresee(NeedOfPass(1, loaded_context_)).tiers.back();
    const size_t spare_bytes =
        ram.budget_bytes - ram.spine_bytes - ram.staging_bytes - ram.other_bytes;
    // Unlike the usual cache this one cannot give way, so a part is left for prompts and prefixes.
    const size_t cache_bytes = std::min(job.expert_cache_bytes, spare_bytes / 4 * 3);
    const size_t bytes =
        std::max(cache_bytes, cluster::ExpertHost::AmpleBytes(catalog_, job.cpu->memory()));
    RequireRoom(NeedOfPass(1, loaded_context_) + MemoryNeed{.host_bytes = bytes},
                "this model and rank 0's experts");
    expert_host_reserve_ = backend_->host_memory().Reserve(bytes, "rank 0's experts");
    host = std::make_unique<cluster::ExpertHost>(
        catalog_, reader_, std::move(job.cpu),
        cluster::HostBudget{.ram_bytes = bytes, .expert_cache_bytes = job.expert_cache_bytes});
    MeasureRoom();
  }
  cluster_ = std::make_unique<cluster::Cluster>(
      std::move(job.link),
      cluster::Cluster::Leader{*backend_, weights_.experts(), reader_, job.mark, std::move(host)});
  model_.set_experts(*cluster_);
}

LocalExperts& LoadedModel::own_experts() {
  return cluster_ ? cluster_->own_experts() : weights_.experts();
}

std::string LoadedModel::Arithmetic() const {
  std::string name = backend_->Arithmetic();
  if (!cluster_ || cluster_->arithmetic() == name) return name;
  return fmt::format("{} with experts on {}", name, cluster_->arithmetic());
}

// No weights are kept yet.
void LoadedModel::MeasureRoom() {
  longest_context_ = FindLargest(0, config().context, [&](size_t length) {
    return weights_.CanMakeRoom(NeedOfPass(1, length));
  });
  bare_bytes_.clear();
  for (const MemoryPool* pool : TiersOf(*backend_)) bare_bytes_.push_back(pool->used_bytes());
}

void LoadedModel::RequireContext(size_t length) {
  RequireRoom(NeedOfPass(1, length), DescribeContext(length, longest_context_));
}

void LoadedModel::RequireRoom(const MemoryNeed& need, std::string_view purpose) {
  const std::vector<MemoryPool*> tiers = TiersOf(*backend_);
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    const size_t bytes = bare_bytes_[tier] + need.In(*backend_, *tiers[tier]);
    if (bytes <= tiers[tier]->budget_bytes()) continue;
    tiers[tier]->FailTooSmall(bytes, purpose);
  }
}

MemoryNeed LoadedModel::NeedOfPass(size_t rows, size_t length) {
  return NeedOfPassIn(backend_->memory(), config(), rows, length);
}

}  // namespace deltafin
