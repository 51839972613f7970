#include "measure/model/model_benchmark.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/console.h"
#include "base/fail.h"
#include "base/system/machine.h"
#include "engine/loading/backends.h"
#include "engine/loading/ram_budget.h"
#include "engine/planning/expert_choice.h"
#include "io/disk/paced_disk.h"
#include "io/files/scratch_file.h"
#include "measure/child/child_process.h"
#include "open/open_model.h"

namespace deltafin::measure {

// Results return from the child process as JSON.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SupplyRates, unpaced_gb_s, upload_gb_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Phase, time, needed_bytes, uploaded_bytes, multiplied_bytes,
                                   cpu_multiplied_bytes, expert_uses, expert_hits, prefetches,
                                   prefetches_used)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ArmRun, device, needed_links, load_s, expert_bytes, prompt,
                                   decoding, tokens, logit_checksums, peak_ram_bytes, passes,
                                   drafted, accepted)

namespace {

using nlohmann::json;

constexpr size_t kDefaultRuns = 3;
constexpr double kLongRunSeconds = 30;

std::vector<ArmReport> ListArms(const ModelBenchmarkOptions& options) {
  std::vector<ArmReport> arms;
  for (const BenchmarkArm& arm : options.arms) {
    RequireVramForEachGpu(arm.engine);
    if (arm.routes && !options.rig_layers) Fail(ErrorKind::kUsage, "--routes is for --rig");
    if (arm.family && !options.rig_layers) Fail(ErrorKind::kUsage, "--arch is for --rig");
    if (arm.experts && !options.rig_layers) {
      Fail(ErrorKind::kUsage,
           "--experts is for --rig; a store's experts are recoded with `setup --experts`");
    }
    arms.push_back({options.rig_layers ? FitToRig(arm, *options.rig_layers) : arm});
    arms.back().arm.engine.model = options.folder;
  }
  return arms;
}

// What setup would choose on a machine like the arm's, whose drives are its paces.
plan::FormChoice ChooseFormOfArm(const ModelBenchmarkOptions& options, const BenchmarkArm& arm) {
  PlanRequest request = {
      .engine = arm.engine,
      .config_json = RigConfigJson(options.rig_layers.value_or(kRigLayers), arm.rig_family())};
  request.engine.model.clear();
  request.engine.ram_bytes = RamBudget(arm.engine).bytes();
  for (const double gb_s : arm.engine.pace_gb_s) request.drives.push_back({options.folder, gb_s});
  return ChooseExpertForm(request);
}

auto MachineOf(const EngineOptions& engine) {
  return std::tie(engine.device, engine.further_gpus, engine.shares_with_cpu, engine.threads,
                  engine.ram_bytes, engine.vram_bytes, engine.expert_cache_bytes, engine.spine,
                  engine.cache_type, engine.pace_gb_s, engine.pace_link_gb_s);
}

// Arms with the same machine share a choice, so that they differ only by their flags. A child makes
// it, since a GPU's driver keeps some memory for as long as a process lives.
void ChooseRigForms(std::span<ArmReport> arms, const Invocation& invocation) {
  std::vector<const ArmReport*> chosen;
  for (size_t i = 0; i < arms.size(); ++i) {
    ArmReport& report = arms[i];
    const auto alike = std::ranges::find_if(chosen, [&](const ArmReport* other) {
      return MachineOf(other->arm.engine) == MachineOf(report.arm.engine);
    });
    if (const auto form = FormOf(report.arm.experts.value_or(ExpertChoice::kAuto))) {
      report.experts = *form;
    } else if (alike != chosen.end()) {
      report.experts = (*alike)->experts;
    } else {
      const json request = {{"job", "choose"}, {"arm", i}};
      report.experts = RunChild(invocation, {request}).RequireResult().get<ExpertForm>();
      chosen.push_back(&report);
    }
  }
}

// The model of each arm. On the rig, an arm's paces are its drives.
struct ArmModels {
  std::vector<Catalog> catalogs;
  std::vector<std::string> stripings;  // With the file, what a child needs to open the rig.
  std::shared_ptr<io::File> rig_file;
};

ArmModels MakeModels(const ModelBenchmarkOptions& options, std::span<const ArmReport> arms) {
  if (!options.rig_layers) return {std::vector(arms.size(), OpenModel(options.folder))};
  const size_t layers = *options.rig_layers;
  ModelFamily pooled = ModelFamily::kK3;
  std::set<ExpertForm> forms;
  for (const ArmReport& report : arms) {
    forms.insert(report.experts);
    if (report.arm.family == ModelFamily::kK31) pooled = ModelFamily::kK31;
  }
  std::optional<Progress> progress(std::in_place, "Making the rig");
  const EmulatedRig rig(RigConfig(layers, pooled), forms, options.folder, UsableCores(),
                        [&](double share) { progress->Update(share, "synthetic weights"); });
  progress.reset();
  std::map<std::pair<ExpertForm, std::vector<double>>, std::string> stripings;
  ArmModels models = {.rig_file = rig.file()};
  for (const ArmReport& report : arms) {
    const std::vector<double>& pace = report.arm.engine.pace_gb_s;
    std::string& striping = stripings[{report.experts, pace}];
    if (striping.empty()) striping = rig.Stripe(report.experts, pace, UsableCores());
    models.stripings.push_back(striping);
    models.catalogs.push_back(EmulatedRig::Open(RigConfig(layers, report.arm.rig_family()),
                                                options.folder, rig.file(), striping));
  }
  return models;
}

// Refuses an impossible arm before any arm has been timed.
void RequireRunnable(const BenchmarkArm& arm, const Catalog& catalog) {
  io::PaceOfEachDrive(arm.engine.pace_gb_s, catalog.table.drives.size());
  const size_t context = catalog.config.context;
  if (arm.prompt_tokens + arm.new_tokens - 1 <= context) return;
  Fail(ErrorKind::kUsage, "--prompt-tokens {} and --max-new {} exceed the model's context of {}",
       arm.prompt_tokens, arm.new_tokens, context);
}

auto QuestionOf(const BenchmarkArm& arm) {
  return std::tuple(arm.prompt_tokens, arm.engine.spine == SpineForm::kInt8, arm.engine.cache_type,
                    arm.routes, arm.rig_family());
}

// The earlier arm whose tokens serve as the script for the drafts of arm `index`.
std::optional<size_t> FindSourceOfDrafts(std::span<const ArmReport> arms, size_t index) {
  const BenchmarkArm& arm = arms[index].arm;
  if (arm.acceptance.empty()) return std::nullopt;
  for (size_t source = 0; source < index && arm.requests == 1; ++source) {
    const BenchmarkArm& other = arms[source].arm;
    if (QuestionOf(other) == QuestionOf(arm) && other.new_tokens >= arm.new_tokens) return source;
  }
  Fail(ErrorKind::kUsage,
       "--acceptance needs a lone request, and an earlier arm without it that gives the same "
       "tokens");
}

// The best rates of the GPUs that the arms use, or else the CPU's.
SupplyRates MeasureSupplyOfArms(const Catalog& catalog, std::span<const ArmReport> arms) {
  std::vector<Device> devices;
  for (const ArmReport& report : arms) {
    for (const Device& device : report.arm.engine.NamedDevices()) {
      if ((device.is_auto() || device.is_gpu()) && std::ranges::count(devices, device) == 0)
        devices.push_back(device);
    }
  }
  if (devices.empty()) devices = {Device::Cpu()};
  SupplyRates best;
  for (const Device& device : devices) {
    const SupplyRates rates = MeasureSupplyRates(catalog, device);
    best = {std::max(best.unpaced_gb_s, rates.unpaced_gb_s),
            std::max(best.upload_gb_s, rates.upload_gb_s)};
  }
  return best;
}

double ChooseDriveRate(const BenchmarkArm& arm, const Catalog& catalog, double unpaced_gb_s) {
  if (arm.engine.pace_gb_s.empty()) return unpaced_gb_s;
  const std::vector<double> paces =
      io::PaceOfEachDrive(arm.engine.pace_gb_s, catalog.table.drives.size());
  return std::accumulate(paces.begin(), paces.end(), 0.0);
}

std::string DescribeSupply(const SupplyRates& supply) {
  if (supply.upload_gb_s == 0) {
    return fmt::format("unpaced, experts are read and checked at {:.3g} GB/s", supply.unpaced_gb_s);
  }
  return fmt::format(
      "unpaced, experts are read, checked and uploaded at {:.3g} GB/s; uploads alone reach {:.3g}",
      supply.unpaced_gb_s, supply.upload_gb_s);
}

std::string DescribeRun(size_t arm, const ArmRun& run, size_t requests) {
  std::string text =
      fmt::format("arm {}: first token after {}", arm + 1, FormatDuration(run.prompt.seconds()));
  if (run.tokens.size() == 1) return text;
  return fmt::format("{}, then {:.3g} tok/s", text,
                     requests * (run.tokens.size() - 1) / run.decoding.seconds());
}

bool IsLong(const ArmRun& run) {
  return run.prompt.seconds() + run.decoding.seconds() > kLongRunSeconds;
}

}  // namespace

BenchmarkArm FitToRig(BenchmarkArm arm, size_t layers) {
  EngineOptions& engine = arm.engine;
  if (engine.pace_gb_s.empty()) engine.pace_gb_s.assign(kRigPaceGbS.begin(), kRigPaceGbS.end());
  if (engine.ram_bytes) engine.ram_bytes = ScaleBudget(*engine.ram_bytes, layers);
  for (size_t& bytes : engine.vram_bytes) bytes = ScaleBudget(bytes, layers);
  arm.routes = arm.routes.value_or(Routes::kChat);
  arm.drafter_bytes = arm.drafter_bytes * layers / kRigLayers;
  if (engine.draft.mode != draft::DraftMode::kOff && arm.acceptance.empty()) {
    Fail(ErrorKind::kUsage, "the rig writes no text that a drafter could guess; give --acceptance");
  }
  if (engine.expert_cache_bytes && layers != kRigLayers) {
    engine.expert_cache_bytes = *engine.expert_cache_bytes / kRigLayers * layers;
  }
  return arm;
}

ModelReport BenchmarkModel(const ModelBenchmarkOptions& options, const Invocation& invocation) {
  const Stopwatch clock;
  ModelReport report = {.is_rig = options.rig_layers.has_value(), .arms = ListArms(options)};
  std::vector<std::optional<size_t>> sources(report.arms.size());
  for (size_t i = 0; i < sources.size(); ++i) sources[i] = FindSourceOfDrafts(report.arms, i);
  if (report.is_rig) {
    io::CreateScratchFile(options.folder, 0);  // Refuses a bad folder before anything is timed.
    ChooseRigForms(report.arms, invocation);
  }
  const ArmModels models = MakeModels(options, report.arms);
  const std::vector<Catalog>& catalogs = models.catalogs;
  report.config = catalogs.front().config;
  for (size_t i = 0; i < catalogs.size(); ++i) RequireRunnable(report.arms[i].arm, catalogs[i]);
  const auto ask_child = [&](size_t arm, json request) {
    request["arm"] = arm;
    if (report.is_rig) request["striping"] = models.stripings[arm];
    return json(RunChild(invocation, {request, models.rig_file}).RequireResult());
  };
  const auto most_drives = std::ranges::max_element(
      catalogs, {}, [](const Catalog& catalog) { return catalog.table.drives.size(); });
  const size_t supplied = most_drives - catalogs.begin();
  report.supply = ask_child(supplied, {{"job", "supply"}});
  Notice(DescribeSupply(report.supply));
  // Experts that are multiplied in RAM need no upload, and may so arrive faster.
  double read_gb_s = report.supply.unpaced_gb_s;
  if (report.supply.upload_gb_s > 0)
    read_gb_s = std::max(read_gb_s, ask_child(supplied, {{"job", "reads"}}).get<double>());
  for (size_t i = 0; i < catalogs.size(); ++i) {
    ArmReport& arm = report.arms[i];
    arm.experts = FormOfExperts(catalogs[i]);
    arm.link_gb_s =
        std::min(report.supply.upload_gb_s, arm.arm.engine.pace_link_gb_s.value_or(io::kUnpaced));
    arm.drive_gb_s = ChooseDriveRate(arm.arm, catalogs[i], read_gb_s);
    if (arm.drive_gb_s <= read_gb_s) continue;
    Notice(fmt::format("arm {} is paced at {:.4g} GB/s, which this machine cannot supply", i + 1,
                       arm.drive_gb_s));
  }
  report.start_s = clock.seconds();

  for (size_t round = 0; round < options.runs.value_or(kDefaultRuns); ++round) {
    for (const size_t index : OrderOfRound(report.arms.size(), round)) {
      ArmReport& arm = report.arms[index];
      if (round > 0 && !options.runs && IsLong(arm.runs.front())) continue;
      std::vector<TokenId> reply;
      if (const std::optional<size_t> source = sources[index]) {
        reply = report.arms[*source].runs.front().tokens;
        reply.resize(arm.arm.new_tokens);
      }
      arm.runs.push_back(ask_child(index, {{"job", "run"}, {"reply", reply}}));
      Notice(DescribeRun(index, arm.runs.back(), arm.arm.requests));
    }
  }
  return report;
}

void ServeModelBenchmark(const ModelBenchmarkOptions& options, int parent_socket) {
  Parent::Serve(parent_socket, [&](const Parent& parent) {
    const json request = parent.request();
    const std::vector<ArmReport> arms = ListArms(options);
    const size_t index = request["arm"];
    const BenchmarkArm& arm = arms.at(index).arm;
    if (request["job"] == "choose") {
      const plan::FormChoice choice = ChooseFormOfArm(options, arm);
      Notice(fmt::format("arm {}: {}", index + 1, choice.reason));
      parent.Finish(choice.form);
    }
    Catalog catalog = options.rig_layers
                          ? EmulatedRig::Open(RigConfig(*options.rig_layers, arm.rig_family()),
                                              options.folder, parent.file(), request["striping"])
                          : OpenModel(options.folder);
    if (request["job"] == "supply") parent.Finish(json(MeasureSupplyOfArms(catalog, arms)));
    if (request["job"] == "reads")
      parent.Finish(json(MeasureSupplyRates(catalog, Device::Cpu()).unpaced_gb_s));
    ArmRunner runner(std::move(catalog), arm, options.rig_layers.has_value(), request["reply"]);
    parent.Finish(json(runner.Run()));
  });
}

std::vector<size_t> OrderOfRound(size_t arms, size_t round) {
  std::vector<size_t> order(arms);
  std::iota(order.begin(), order.end(), 0);
  if (round % 2 == 1) std::ranges::reverse(order);
  return order;
}

std::optional<std::string> FindDisagreement(std::span<const ArmReport> arms) {
  for (size_t a = 0; a < arms.size(); ++a) {
    for (size_t b = a; b < arms.size(); ++b) {
      if (QuestionOf(arms[a].arm) != QuestionOf(arms[b].arm)) continue;
      for (const ArmRun& run : arms[b].runs) {
        const std::optional<std::string> difference = FindDifference(arms[a].runs.front(), run);
        if (!difference) continue;
        return a == b ? fmt::format("{} between two runs of arm {}", *difference, a + 1)
                      : fmt::format("{} between arms {} and {}", *difference, a + 1, b + 1);
      }
    }
  }
  return std::nullopt;
}

}  // namespace deltafin::measure
