#include "engine/loading/plan.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/loading/load.h"
#include "engine/loading/ram_budget.h"
#include "engine/planning/stated_forecasts.h"
#include "format/checkpoint/checkpoint.h"
#include "hub/expert_stream.h"
#include "open/nominal_catalog.h"
#include "open/open_model.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Returns nothing if the weights are not all there yet.
std::optional<Catalog> OpenIfWhole(const fs::path& model) {
  if (IsStore(model)) return hub::OpenModelToRun(model);
  RequireCheckpointFolder(model);
  try {
    return OpenModel(model);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
}

plan::Workload ChooseWorkload(const PlanRequest& request, const ModelConfig& config) {
  for (const auto& [flag, tokens] : {std::pair("--context", request.context),
                                     std::pair("--prompt-tokens", request.prompt_tokens)}) {
    if (tokens <= config.context) continue;
    Fail(ErrorKind::kUsage, "{} {} is more than the model's context; give at most {}", flag,
         tokens.value_or(0), config.context);
  }
  const size_t prompt = request.prompt_tokens.value_or(
      std::min(plan::kUsualPromptTokens, request.context.value_or(config.context)));
  const size_t context = request.context.value_or(prompt);
  if (prompt > context) {
    Fail(ErrorKind::kUsage, "a prompt of {} tokens does not fit --context {}; raise that", prompt,
         context);
  }
  return {prompt, context};
}

plan::Network ChooseNetwork(const PlanRequest& request, const Catalog& catalog,
                            const ExpertShare& share) {
  plan::Network network = request.network;
  network.hosts = request.hosts.value_or(share.is_whole() ? 1 : share.part_count());
  if (network.replicas > network.hosts) {
    Fail(ErrorKind::kUsage, "--homes {} is more than --hosts {}", network.replicas, network.hosts);
  }
  if (network.hosts > 1 && catalog.expert_count() == 0) {
    Fail(ErrorKind::kUsage, "this model has no routed experts to spread; leave out --hosts");
  }
  return network;
}

void NoteSharedDisks(Plan& plan) {
  using Rate = plan::PlannedDrive::Rate;
  for (const plan::PlannedDrive& drive : plan.drives.drives) {
    if (!drive.same_disk_as) continue;
    const plan::PlannedDrive& first = plan.drives.drives[*drive.same_disk_as];
    plan.notes.push_back(fmt::format(
        "{} is on the same disk as {}; {}", drive.folder.string(), first.folder.string(),
        drive.rate == Rate::kShared && first.rate == Rate::kShared
            ? "its rate is counted once"
            : "this plan adds up the given rates, which one disk may not reach"));
  }
}

// Why `auto` has looked at no GPU. Empty if it has.
std::string WhyNoGpuIsPlanned(const PlanRequest& request, const Catalog& catalog) {
  if (request.machine || !request.engine.device.is_auto()) return "";
  return IsWorthAGpu(catalog) ? WhyNoGpu(request.engine.gpu_drivers)
                              : "`auto` times none for so small a model";
}

void NoteUnusedCardFlags(const PlanRequest& request, const Catalog& catalog, Plan& plan) {
  const plan::Processor& first = plan.forecasts.front().machine.processors.front();
  if (first.has_vram()) return;
  const bool is_cpu = first.kind == plan::Processor::Kind::kCpu;
  const char* reason = is_cpu ? "this plan is for the CPU" : "this GPU computes from RAM";
  if (request.engine.pace_link_gb_s)
    plan.notes.push_back(fmt::format("--pace-link is not used, because {}", reason));
  if (request.engine.vram_bytes.empty()) return;
  std::string note = fmt::format("--vram is not used, because {}", reason);
  if (const std::string why = is_cpu ? WhyNoGpuIsPlanned(request, catalog) : ""; !why.empty()) {
    note += fmt::format(
        ". Without --machine, a GPU can be planned for only where it can be timed: {}", why);
  }
  plan.notes.push_back(note);
}

void NoteMoreRamThanThereIs(const PlanRequest& request, Plan& plan) {
  const std::optional<size_t> most_bytes =
      request.machine ? request.machine->installed_ram_bytes : AttainableRamBytes();
  const size_t ram_bytes = plan.forecasts.front().residency.tiers.back().budget_bytes;
  if (!request.engine.ram_bytes || !most_bytes || ram_bytes <= *most_bytes) return;
  plan.notes.push_back(fmt::format("this plan is for more RAM than the {} {}",
                                   FormatBytes(*most_bytes),
                                   request.machine ? "that the machine has" : "available here"));
}

// The form that the plan must have, if it is not for `auto` to choose.
std::optional<ExpertForm> FindFixedForm(const PlanRequest& request,
                                        const std::optional<Catalog>& opened) {
  if (request.experts != ExpertChoice::kAuto || !opened) return FormOf(request.experts);
  if (!request.drives.empty() && !IsStore(request.engine.model)) return std::nullopt;
  return FormOfExperts(*opened);
}

Catalog OpenFutureStore(const PlanRequest& request, ExpertForm form) {
  const fs::path& model = request.engine.model;
  if (!model.empty() && !IsStore(model)) RequireCheckpointFolder(model);
  const Catalog catalog = model.empty()
                              ? MakeNominalCatalog(request.config_json, "the built-in config")
                              : OpenNominalCatalog(FindModelFiles(model));
  if (form == ExpertForm::kCoded && !CanCodeExperts(catalog))
    Fail(ErrorKind::kUsage, "this model has no MXFP4 experts to code; leave out --experts coded");
  return WithTypicalExperts(catalog, form);
}

uint64_t BytesOfRankZero(const Catalog& catalog, const plan::Network& network) {
  return StoreBytes(catalog, static_cast<double>(network.replicas) / network.hosts);
}

plan::DrivePlan PlanFutureDrives(const PlanRequest& request, const std::optional<Catalog>& opened,
                                 uint64_t bytes) {
  const EngineOptions& options = request.engine;
  if (request.machine) {
    if (request.machine->drives.empty())
      Fail(ErrorKind::kUsage, "{} has no drives; give it one with --drive NAME:GBPS",
           request.machine->name);
    return plan::PlanStatedDrives(bytes, request.machine->drives, options.pace_gb_s);
  }
  const bool is_store = opened && IsStore(options.model);
  std::vector<io::DriveChoice> drives = request.drives;
  if (drives.empty())
    drives =
        is_store ? ListStoreDrives(options.model) : std::vector{io::DriveChoice{options.model}};
  return plan::PlanDrives(bytes, drives, options.pace_gb_s,
                          is_store ? opened->table : io::FileTable());
}

// Turns a plan for a future store of `job`'s plain experts into one for coded ones.
void CodeExperts(const plan::Job& job, Catalog& catalog, Plan& plan) {
  Catalog coded = WithTypicalExperts(catalog, ExpertForm::kCoded);
  plan::ShareOut(BytesOfRankZero(coded, plan.workload.network), plan.drives);
  for (plan::Forecast& forecast : plan.forecasts) {
    forecast.speeds.read_bytes_s = plan.drives.read_bytes_s;
    forecast = plan::ProjectForm(ExpertForm::kCoded, forecast, job);
  }
  RankForecasts(plan.forecasts);
  catalog = std::move(coded);
}

std::optional<plan::Forecast> ProjectOtherForm(const plan::Forecast& forecast,
                                               const plan::Job& job) {
  const bool is_coded = forecast.expert_form == ExpertForm::kCoded;
  try {
    return plan::ProjectForm(is_coded ? ExpertForm::kPlain : ExpertForm::kCoded, forecast, job);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    return std::nullopt;
  }
}

}  // namespace

Plan MakePlan(const PlanRequest& request) {
  const EngineOptions& options = request.engine;
  const fs::path& model = options.model;
  const std::optional<Catalog> opened =
      model.empty() || request.machine ? std::nullopt : OpenIfWhole(model);
  const std::optional<ExpertForm> fixed_form = FindFixedForm(request, opened);
  const bool runs_as_it_is =
      opened && request.drives.empty() && fixed_form == FormOfExperts(*opened);
  const ExpertShare share = opened ? opened->share : ExpertShare();
  Catalog catalog = runs_as_it_is && share.is_whole()
                        ? *opened
                        : OpenFutureStore(request, fixed_form.value_or(ExpertForm::kPlain));
  catalog.config.mla.cache_type = options.cache_type;

  Plan plan = {.config = catalog.config,
               .checkpoint_bytes = CheckpointBytes(catalog),
               .workload = ChooseWorkload(request, catalog.config)};
  plan.workload.network = ChooseNetwork(request, catalog, share);
  if (!share.is_whole()) {
    plan.notes.push_back(
        fmt::format("the store holds share {}; this plan takes only its drives, for rank 0 of "
                    "hosts with equal shares",
                    share.ToString()));
  }
  if (runs_as_it_is) {
    plan.source = IsStore(model) ? Plan::Source::kStore : Plan::Source::kCheckpoint;
    plan.drives = plan::SurveyDrives(*opened, model, options.pace_gb_s);
  } else {
    plan.drives =
        PlanFutureDrives(request, opened, BytesOfRankZero(catalog, plan.workload.network));
  }
  const plan::Job job = {catalog, plan.workload, options.spine,
                         options.expert_cache_bytes.value_or(SIZE_MAX)};
  const bool compares_forms = !plan::ChooseFormUntimed(catalog);
  plan.forecasts =
      request.machine
          ? ForecastStatedDevices(*request.machine, options, job, plan.drives.read_bytes_s)
          : ForecastDevices(catalog, options, options.ram_bytes.value_or(DefaultRamBytes()),
                            plan.drives.read_bytes_s, plan.workload, compares_forms);
  plan.form_choice = plan::ChooseForm(plan.forecasts.front(), job,
                                      opened ? FormOfExperts(*opened) : request.present_experts);
  if (!fixed_form && plan.form_choice.form == ExpertForm::kCoded) CodeExperts(job, catalog, plan);
  if (compares_forms) plan.other_form = ProjectOtherForm(plan.forecasts.front(), job);
  if (request.wants_upgrades)
    plan.upgrades =
        plan::ProjectUpgrades(plan.forecasts.front(), plan.other_form, plan.drives, job);

  NoteMoreRamThanThereIs(request, plan);
  NoteUnusedCardFlags(request, catalog, plan);
  NoteSharedDisks(plan);
  return plan;
}

}  // namespace deltafin
