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

LocalExperts::Sizes PlanSlots(const Catalog& catalog, MemoryPool& pool, size_t cache_limit_bytes) {
  const size_t slot_bytes = pool.Footprint(catalog.LargestExpertBytes());
  const size_t least_bytes = slot_bytes + 3 * pool.Footprint(BatchBytes(catalog.config));
  pool.RequireSpare(least_bytes, "running experts");
  const size_t spare_bytes = pool.spare_bytes() - least_bytes;
  const size_t room_bytes =
      spare_bytes - std::min(spare_bytes / 2, kAmpleRows * RowBytes(catalog.config));
  return {.slot_bytes = {catalog.LargestExpertBytes()},
          .staging_slots = {std::min(1 + room_bytes / slot_bytes, kMaxStagingSlots)},
          .cache_limit_bytes = cache_limit_bytes};
}

}  // namespace

ExpertHost::ExpertHost(const Catalog& catalog, io::Reader& reader, std::unique_ptr<Backend> cpu,
                       size_t cache_limit_bytes, size_t program_bytes)
    : config_(catalog.config),
      cpu_(std::move(cpu)),
      program_reserve_(cpu_->pool().Reserve(program_bytes, "the program")),
      loader_(reader, *cpu_),
      experts_(catalog, *cpu_, loader_, PlanSlots(catalog, cpu_->pool(), cache_limit_bytes)),
      batch_rows_(RowsPerMessage(config_.expert_width())),
      batch_inputs_(cpu_->pool().Allocate(BatchBytes(config_), "running experts")),
      batch_outputs_(cpu_->pool().Allocate(BatchBytes(config_), "running experts")) {
  DELTAFIN_ASSERT(cpu_->works_in_ram() && !cpu_->traits().is_asynchronous);
  std::iota(batch_rows_.begin(), batch_rows_.end(), 0);
}

size_t ExpertHost::AmpleBytes(const Catalog& catalog, const MemoryPool& ram) {
  return kMaxStagingSlots * ram.Footprint(catalog.LargestExpertBytes()) +
         3 * ram.Footprint(BatchBytes(catalog.config)) + kAmpleRows * RowBytes(catalog.config);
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
  for (size_t row = 0; row < choices.size(); ++row) {
    std::copy_n(inputs.data() + choices[row] / config_.router.top_k * width, width,
                gathered.row(row));
  }
  cpu_->RunExperts(config_.activation, jobs, 1, gathered, outputs);
  deliver({choices, {outputs.data, choices.size() * width}});
}

}  // namespace deltafin::cluster
