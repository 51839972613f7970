#include "cluster/expert_host.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "weights/memory_plan.h"

namespace deltafin::cluster {
namespace {

// Room for the inputs of such a pass is kept out of the transit slots' reach.
constexpr size_t kAmpleRows = 4096;

size_t RowBytes(const ModelConfig& config) { return config.expert_width() * sizeof(float); }

size_t BatchBytes(const ModelConfig& config) {
  return RowsPerMessage(config.expert_width()) * RowBytes(config);
}

// Also sets the pool's budget.
LocalExperts::Sizes PlanSlots(const Catalog& catalog, MemoryPool& pool, const HostBudget& budget) {
  const size_t slot_bytes = pool.Footprint(catalog.LargestExpertBytes());
  const size_t least_bytes = slot_bytes + 3 * pool.Footprint(BatchBytes(catalog.config));
  pool.Limit(budget.ram_bytes, least_bytes, "running experts");
  const size_t spare_bytes = pool.spare_bytes() - least_bytes;
  const size_t room_bytes =
      spare_bytes - std::min(spare_bytes / 2, kAmpleRows * RowBytes(catalog.config));
  return {.slot_bytes = {catalog.LargestExpertBytes()},
          .staging_slots = {std::min(1 + room_bytes / slot_bytes, kMaxStagingSlots)},
          .cache_limit_bytes = budget.expert_cache_bytes};
}

}  // namespace

ExpertHost::ExpertHost(const Catalog& catalog, io::Reader& reader, std::unique_ptr<Backend> cpu,
                       const HostBudget& budget)
    : config_(catalog.config),
      cpu_(std::move(cpu)),
      program_reserve_(cpu_->memory().Reserve(budget.program_bytes, "the program")),
      loader_(reader, *cpu_),
      experts_(catalog, *cpu_, loader_, PlanSlots(catalog, cpu_->memory(), budget)),
      batch_rows_(RowsPerMessage(config_.expert_width())),
      batch_inputs_(cpu_->memory().Allocate(BatchBytes(config_), "running experts")),
      batch_outputs_(cpu_->memory().Allocate(BatchBytes(config_), "running experts")) {
  DELTAFIN_ASSERT(cpu_->shares_host_memory());
  std::iota(batch_rows_.begin(), batch_rows_.end(), 0);
  cpu_->memory().set_reclaimer(
      [this](size_t wanted_bytes) { experts_.cache(0).Vacate(wanted_bytes); });
}

size_t ExpertHost::AmpleBytes(const Catalog& catalog, const MemoryPool& pool) {
  return pool.used_bytes() + kMaxStagingSlots * pool.Footprint(catalog.LargestExpertBytes()) +
         3 * pool.Footprint(BatchBytes(catalog.config)) + kAmpleRows * RowBytes(catalog.config);
}

std::span<float> ExpertHost::MakeRoomForInputs(size_t rows) {
  const size_t bytes = std::max(rows * RowBytes(config_), BatchBytes(config_));
  if (inputs_.size() != bytes) {
    inputs_ = {};
    inputs_ = cpu_->memory().Allocate(bytes, fmt::format("the inputs of a pass of {} rows", rows));
  }
  return {inputs_.floats(), rows * config_.expert_width()};
}

void ExpertHost::RunJobs(std::span<const ExpertJob> jobs,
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
      RunBatch(batch, choices, deliver);
      batch.clear();
      choices.clear();
    }
  }
  if (!batch.empty()) RunBatch(batch, choices, deliver);
}

// Each choice gets a copy of its row, and the same bits as in place.
void ExpertHost::RunBatch(std::span<const ExpertJob> jobs, std::span<const uint32_t> choices,
                          const std::function<void(const Outputs&)>& deliver) {
  const size_t width = config_.expert_width();
  const Rows inputs = Rows::Dense(batch_inputs_.floats(), choices.size(), width);
  const Rows outputs = Rows::Dense(batch_outputs_.floats(), choices.size(), width);
  for (size_t row = 0; row < choices.size(); ++row) {
    std::copy_n(inputs_.floats() + choices[row] / config_.router.top_k * width, width,
                inputs.row(row));
  }
  cpu_->RunExperts(config_.activation, jobs, 1, inputs, outputs);
  deliver({choices, {outputs.data, choices.size() * width}});
}

}  // namespace deltafin::cluster
