#include "cluster/expert_host.h"

#include <algorithm>
#include <numeric>

#include "weights/memory_plan.h"

namespace deltafin::cluster {
namespace {

// Staging slots leave enough RAM for the inputs of a pass of this many rows.
constexpr size_t kAmpleRows = 4096;

size_t RowBytes(const ModelConfig& config) { return config.expert_width() * sizeof(float); }

size_t BatchBytes(const ModelConfig& config) {
  return RowsPerMessage(config.expert_width()) * RowBytes(config);
}

// The back end holds a batch's inputs and outputs. RAM holds their copy, and a small pass's inputs.
size_t BatchBytesIn(const Backend& backend, const MemoryPool& pool, const ModelConfig& config) {
  const size_t batches = (&pool == &backend.pool() ? 2 : 0) + (&pool == &backend.ram() ? 2 : 0);
  return batches * pool.Footprint(BatchBytes(config));
}

size_t AmpleInputBytesIn(const Backend& backend, const MemoryPool& pool,
                         const ModelConfig& config) {
  return &pool == &backend.ram() ? kAmpleRows * RowBytes(config) : 0;
}

SlotSizes PlanSlots(const Catalog& catalog, const Backend& backend, size_t cache_limit_bytes) {
  SlotSizes sizes = SlotSizes::Least(catalog, backend, cache_limit_bytes);
  const std::vector<MemoryPool*> tiers = backend.tiers();
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    MemoryPool& pool = *tiers[tier];
    const size_t least_bytes =
        sizes.StagingBytes(tier, pool) + BatchBytesIn(backend, pool, catalog.config);
    pool.RequireSpare(least_bytes, "running experts");
    const size_t spare_bytes = pool.spare_bytes() - least_bytes;
    const size_t room_bytes =
        spare_bytes - std::min(spare_bytes / 2, AmpleInputBytesIn(backend, pool, catalog.config));
    sizes.Widen(tier, pool, room_bytes);
  }
  return sizes;
}

}  // namespace

ExpertHost::ExpertHost(const Catalog& catalog, io::Reader& reader, std::unique_ptr<Backend> backend,
                       size_t cache_limit_bytes, size_t program_bytes)
    : config_(catalog.config),
      backend_(std::move(backend)),
      program_reserve_(backend_->ram().Reserve(program_bytes, "the program")),
      loader_(reader, *backend_),
      sharing_(config_, *backend_, loader_, {}),
      experts_(catalog, *backend_, loader_, sharing_,
               PlanSlots(catalog, *backend_, cache_limit_bytes)),
      batch_rows_(RowsPerMessage(config_.expert_width())),
      batch_inputs_(backend_->pool().Allocate(BatchBytes(config_), "running experts")),
      batch_outputs_(backend_->pool().Allocate(BatchBytes(config_), "running experts")),
      host_batch_(backend_->ram().Allocate(BatchBytes(config_), "running experts")),
      balloon_(*backend_,
               {[this](size_t tier) { return experts_.cache(tier).HeldBytes(); },
                [this](size_t tier, size_t bytes) { experts_.cache(tier).Vacate(bytes); }}) {
  std::iota(batch_rows_.begin(), batch_rows_.end(), 0);
}

size_t ExpertHost::CountCachedExperts(const Catalog& catalog, const Backend& backend,
                                      size_t ram_bytes, size_t cache_limit_bytes) {
  size_t experts = 0;
  SlotSizes sizes = SlotSizes::Least(catalog, backend, cache_limit_bytes);
  const std::vector<MemoryPool*> tiers = backend.tiers();
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    const MemoryPool* pool = tiers[tier];
    sizes.Widen(tier, *pool, SIZE_MAX);
    const size_t slot_bytes = pool->Footprint(sizes.slot_bytes[tier]);
    const size_t spare_bytes = pool == &backend.ram() ? ram_bytes : pool->spare_bytes();
    const size_t ample_bytes = sizes.StagingBytes(tier, *pool) +
                               BatchBytesIn(backend, *pool, catalog.config) +
                               AmpleInputBytesIn(backend, *pool, catalog.config);
    const size_t count =
        std::min(spare_bytes - std::min(spare_bytes, ample_bytes), cache_limit_bytes) / slot_bytes;
    experts += count;
    cache_limit_bytes -= count * slot_bytes;
  }
  return experts;
}

void ExpertHost::RunJobs(std::span<const ExpertJob> jobs, std::span<const float> inputs,
                         const std::function<void(const Outputs&)>& deliver) {
  std::vector<ExpertJob> batch;
  std::vector<uint32_t> choices;
  for (const ExpertJob& job : jobs) {
    for (std::span<const uint32_t> rest = job.choices; !rest.empty();) {
      const size_t count = std::min(rest.size(), batch_rows_.size() - choices.size());
      batch.emplace_back(job).choices = std::span(batch_rows_).subspan(choices.size(), count);
      choices.insert(choices.end(), rest.begin(), rest.begin() + count);
      rest = rest.subspan(count);
      if (choices.size() < batch_rows_.size()) continue;
      RunBatch(batch, choices, inputs, deliver);
      batch.clear();
      choices.clear();
    }
  }
  if (!batch.empty()) RunBatch(batch, choices, inputs, deliver);
}

// Each choice runs on a copy of its input row, which does not change the output's bits.
void ExpertHost::RunBatch(std::span<const ExpertJob> jobs, std::span<const uint32_t> choices,
                          std::span<const float> inputs,
                          const std::function<void(const Outputs&)>& deliver) {
  const size_t width = config_.expert_width();
  const Rows gathered = Rows::Dense(batch_inputs_.floats(), choices.size(), width);
  const Rows outputs = Rows::Dense(batch_outputs_.floats(), choices.size(), width);
  const std::span<float> values(host_batch_.floats(), choices.size() * width);
  for (size_t row = 0; row < choices.size(); ++row) {
    std::copy_n(inputs.data() + choices[row] / config_.router.top_k * width, width,
                &values[row * width]);
  }
  backend_->Write(values, gathered);
  backend_->RunExperts(config_.activation, jobs, 1, gathered, outputs);
  backend_->Read(outputs, values);
  deliver({choices, values});
}

}  // namespace deltafin::cluster
