#include "plan/projection.h"

#include <algorithm>

#include "cluster/expert_host.h"
#include "open/nominal_catalog.h"
#include "plan/nominal_backend.h"
#include "runtime/loaded_model.h"

namespace deltafin::plan {
namespace {

OtherHosts ProjectOtherHosts(const Machine& theirs, const Machine& first, const Job& job) {
  const std::unique_ptr<Backend> backend = MakeNominalBackend(theirs);
  const size_t spare_bytes = backend->ram().spare_bytes();
  OtherHosts others = {.cached_experts = cluster::ExpertHost::CountCachedExperts(
                           job.catalog, *backend,
                           spare_bytes - std::min(spare_bytes, theirs.reserved_bytes),
                           job.expert_cache_bytes)};
  const Processor& processor = theirs.processors.front();
  if (processor.name != first.processors.front().name) others.speeds = processor.speeds;
  return others;
}

}  // namespace

std::unique_ptr<LoadedModel> LoadOnNominal(const Machine& machine, const Job& job) {
  const LoadOptions options = {
      .program_bytes = machine.reserved_bytes,
      .context = job.workload.context,
      .weights = {.expert_cache_bytes = job.expert_cache_bytes, .spine = job.spine}};
  return std::make_unique<LoadedModel>(job.catalog, io::OpenUncached(job.catalog.table),
                                       MakeNominalBackend(machine), options);
}

Forecast Project(const Machine& machine, const std::optional<Machine>& others, const Job& job,
                 double read_bytes_s) {
  Speeds speeds = SpeedsOf(machine, read_bytes_s);
  speeds.network = job.workload.network;
  if (others) speeds.others = ProjectOtherHosts(*others, machine, job);
  Forecast forecast = MakeForecast(*LoadOnNominal(machine, job), speeds, job.workload);
  forecast.machine = machine;
  return forecast;
}

Speeds SpeedsForJob(Speeds speeds, const Catalog& catalog, const Job& job) {
  size_t& cached = speeds.others.cached_experts;
  cached = std::min(cached * catalog.UsualExpert().layout.bytes, job.expert_cache_bytes) /
           job.catalog.UsualExpert().layout.bytes;
  return speeds;
}

Forecast ProjectForm(ExpertForm form, const Forecast& forecast, const Job& job) {
  const Catalog catalog = WithTypicalExperts(job.catalog, form);
  const Job recoded = {catalog, job.workload, job.spine, job.expert_cache_bytes};
  Forecast other = MakeForecast(*LoadOnNominal(forecast.machine, recoded),
                                SpeedsForJob(forecast.speeds, job.catalog, recoded), job.workload);
  other.choice = forecast.choice;
  other.machine = forecast.machine;
  return other;
}

}  // namespace deltafin::plan
