#include "model/loaded_model.h"

#include <fmt/format.h>

namespace deltafin {
namespace {

MemoryPlan PlanMemory(const Catalog& catalog, Backend& backend, const LoadOptions& options) {
  MemoryPlan plan(catalog, backend, options.weights);
  const MemoryNeed sequence =
      Model::PassNeed(catalog.config, backend.memory(), {.rows = 1, .logit_rows = 1}) +
      MemoryNeed{SequenceState::Bytes(catalog.config, backend.memory(), options.context)};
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

}  // namespace deltafin
