#include "model/loaded_model.h"

#include <fmt/format.h>

namespace deltafin {
namespace {

MemoryNeed NeedOfPassIn(const MemoryPool& pool, const ModelConfig& config, size_t rows,
                        size_t length) {
  return Model::PassNeed(config, pool, {.rows = rows, .logit_rows = 1}) +
         MemoryNeed{SequenceState::Bytes(config, pool, length)};
}

MemoryPlan PlanMemory(const Catalog& catalog, Backend& backend, const LoadOptions& options) {
  MemoryPlan plan(catalog, backend, options.weights);
  const MemoryNeed sequence = NeedOfPassIn(backend.memory(), catalog.config, 1, options.context);
  const std::string purpose = options.context > kCacheBlockPositions
                                  ? fmt::format("this model and {} tokens", options.context)
                                  : "this model";
  for (MemoryPool* pool : TiersOf(backend)) {
    pool->Limit(pool == &backend.host_memory() ? options.ram_bytes : pool->budget_bytes(),
                (plan.minimum() + sequence).In(backend, *pool), purpose);
  }
  plan.Widen(sequence);
  return plan;
}

}  // namespace

LoadedModel::LoadedModel(Catalog catalog, std::unique_ptr<Disk> disk,
                         std::unique_ptr<Backend> backend, const LoadOptions& options)
    : catalog_(std::move(catalog)),
      backend_(std::move(backend)),
      program_reserve_(backend_->host_memory().Reserve(options.program_bytes, "the program")),
      reader_(catalog_.table, std::move(disk)),
      weights_(catalog_, reader_, *backend_, PlanMemory(catalog_, *backend_, options)),
      model_(config(), *backend_, weights_, weights_.experts()) {}

MemoryNeed LoadedModel::NeedOfPass(size_t rows, size_t length) {
  return NeedOfPassIn(backend_->memory(), config(), rows, length);
}

}  // namespace deltafin
