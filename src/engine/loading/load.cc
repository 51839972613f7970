#include "engine/loading/load.h"

#include <algorithm>
#include <optional>

#include "base/console.h"
#include "base/fail.h"
#include "base/system/machine.h"
#include "cluster/expert_host.h"
#include "cluster/link.h"
#include "engine/loading/backends.h"
#include "engine/loading/ram_budget.h"
#include "io/disk/paced_disk.h"
#include "plan/drive_plan.h"
#include "plan/timing.h"
#include "runtime/loaded_model.h"
#include "weights/spine/recode.h"

namespace deltafin {
namespace {

// What the process may still take outside the pools after loading: tables, and code that is paged
// in later.
constexpr size_t kLaterGrowthBytes = 8 * kMiB;
// The heap outside the pools: each thread's stack; the sampler and copies of logits; the cache's
// tables; and the lists of reads, of which the first pass may queue the whole spine's at once.
constexpr size_t kBytesPerThread = 64 * kKiB;
constexpr size_t kBytesPerVocabularyEntry = 32;
constexpr size_t kBytesPerExpert = 256;
constexpr size_t kBytesPerMebibyteOfSpine = 512;

// Below this a token takes less time on the CPU than its kernels take to launch on a GPU.
constexpr size_t kSmallestSpineForGpu = 256 * kMiB;

size_t ReleasedSpineBytes(const Catalog& catalog) {
  size_t bytes = 0;
  for (const TensorSpec& spec : ListSpine(catalog.config)) bytes += 2 * CountValues(spec.shape);
  return bytes;
}

std::vector<Device> ListCandidates(const Catalog& catalog, const EngineOptions& options) {
  const Device& wanted = options.device;
  if (!wanted.is_auto() || !IsWorthAGpu(catalog)) return {wanted};
  const std::optional<Device> gpu = FindGpu(options.gpu_drivers);
  return gpu ? std::vector{Device::Cpu(), *gpu} : std::vector{wanted};
}

bool IsTakenUntimed(const Device& device) {
  return device.is_gpu() && device.driver->is_taken_untimed;
}

// Whether another device may succeed where one has failed so.
bool IsOfTheDevice(const Error& error) {
  return error.kind() == ErrorKind::kOutOfMemory || error.kind() == ErrorKind::kDevice;
}

void NoticeRefusal(const Device& device, const Error& error) {
  Notice(fmt::format("not using the {}: {}", device.is_gpu() ? "GPU" : "CPU", error.what()));
}

size_t ProgramBytes(Backend& backend, const Catalog& catalog, const EngineOptions& options) {
  const size_t threads = CountThreads(options) + CountRecodingThreads() +
                         catalog.table.drives.size() * io::Reader::kReadsPerDrive;
  return ResidentBytes() +
         (options.caller_bytes ? options.caller_bytes(backend.ram().budget_bytes()) : 0) +
         io::Reader::WorkingBytes(catalog.table) +
         (options.link ? options.link->WorkingBytes() : 0) +
         (catalog.supply ? catalog.supply->working_bytes() : 0) + kLaterGrowthBytes +
         backend.traits().driver_ram_bytes + threads * kBytesPerThread +
         catalog.config.vocab * kBytesPerVocabularyEntry +
         catalog.expert_count() * kBytesPerExpert +
         ReleasedSpineBytes(catalog) / kMiB * kBytesPerMebibyteOfSpine;
}

std::unique_ptr<LoadedModel> LoadOn(std::unique_ptr<Backend> backend, Catalog catalog,
                                    std::unique_ptr<io::Disk> disk, const EngineOptions& options,
                                    size_t context, size_t program_bytes) {
  const LoadOptions load = {
      .program_bytes = program_bytes,
      .context = context,
      .weights = {.expert_cache_bytes = options.expert_cache_bytes.value_or(SIZE_MAX),
                  .spine = options.spine}};
  return std::make_unique<LoadedModel>(std::move(catalog), std::move(disk), std::move(backend),
                                       load);
}

void RequireFitShare(const Catalog& catalog, const EngineOptions& options) {
  const std::string share = catalog.share.ToString();
  if (!options.link && !catalog.share.is_whole()) {
    Fail(ErrorKind::kNotFound,
         "the store {} holds only share {}; start it under mpirun beside the other shares, or make "
         "it whole with `setup --share 1/1`",
         options.model.string(), share);
  }
  if (!catalog.share.has_spine()) {
    Fail(ErrorKind::kNotFound,
         "rank 0 needs the spine, which share {} in {} lacks; start first the host whose share "
         "begins with 1 or 0",
         share, options.model.string());
  }
  if (options.link && catalog.expert_count() == 0) {
    Fail(ErrorKind::kUsage, "this model has no routed experts to spread; run it without mpirun");
  }
}

// Predicts the other hosts of a job, taking each to be like this one.
plan::OtherHosts ForeseeOtherHosts(const plan::Processor& first, const Catalog& catalog,
                                   const EngineOptions& options, size_t ram_bytes,
                                   const plan::SpeedTest& test) {
  const std::unique_ptr<Backend> theirs = MakeBackendForExperts(catalog, options);
  ram_bytes = std::min(ram_bytes, theirs->ram().budget_bytes());
  const size_t used_bytes = ProgramBytes(*theirs, catalog, options) + theirs->ram().used_bytes();
  plan::OtherHosts others = {.cached_experts = cluster::ExpertHost::CountCachedExperts(
                                 catalog, *theirs, ram_bytes - std::min(ram_bytes, used_bytes),
                                 options.expert_cache_bytes.value_or(SIZE_MAX))};
  if (theirs->Describe() != first.name)
    others.speeds = plan::TimeMachine(*theirs, catalog, test).processors.front().speeds;
  return others;
}

plan::Forecast ForecastOn(const Device& device, const Catalog& catalog,
                          const EngineOptions& options, size_t ram_bytes, double read_bytes_s,
                          const plan::Workload& workload, bool times_decoding) {
  const size_t limit = std::min(ram_bytes, AttainableRamBytes());
  std::unique_ptr<Backend> backend = MakeBackendForPasses(device, catalog, options);
  const size_t room_bytes = limit - std::min(limit, ResidentBytes() + kLaterGrowthBytes);
  const plan::SpeedTest test = {options.spine, CountThreads(options), room_bytes, times_decoding};
  plan::Machine machine = plan::TimeMachine(*backend, catalog, test);
  plan::Speeds speeds = plan::SpeedsOf(machine, read_bytes_s);
  speeds.network = workload.network;
  if (workload.network.hosts > 1)
    speeds.others =
        ForeseeOtherHosts(machine.processors.front(), catalog, options, ram_bytes, test);
  backend.reset();  // The scratch memory that it has touched would be counted twice.
  backend = MakeBackendForPasses(device, catalog, options, ram_bytes);
  const size_t program_bytes = ProgramBytes(*backend, catalog, options);
  plan::NoteMemory(*backend, program_bytes, machine);
  const std::unique_ptr<LoadedModel> model =
      LoadOn(std::move(backend), catalog, io::OpenUncached(catalog.table), options,
             workload.context, program_bytes);
  plan::Forecast forecast = plan::MakeForecast(*model, speeds, workload);
  forecast.choice = device;
  forecast.machine = std::move(machine);
  return forecast;
}

// A machine with no GPU needs no notice.
void NoticeUnusableGpu(std::span<const Driver* const> drivers) {
  for (const Driver* driver : drivers) {
    const std::vector<GpuInfo> gpus = ListGpus(*driver);
    if (gpus.empty() || gpus.front().is_software) continue;
    if (const auto reason = driver->why_unavailable(0)) Notice("not using the GPU: " + *reason);
  }
}

Device ChooseDevice(const Catalog& catalog, const EngineOptions& options, size_t ram_bytes,
                    size_t context) {
  const std::vector<Device> candidates = ListCandidates(catalog, options);
  if (candidates.size() == 1) {
    if (options.device.is_auto() && IsWorthAGpu(catalog)) NoticeUnusableGpu(options.gpu_drivers);
    return options.device;
  }
  if (IsTakenUntimed(candidates.back())) return candidates.back();
  const plan::DrivePlan drives = plan::SurveyDrives(catalog, options.model, options.pace_gb_s);
  const plan::Network network = {.hosts = options.link ? options.link->ranks() : 1};
  const plan::Workload workload = {context, context, network};
  return ForecastDevices(catalog, options, ram_bytes, drives.read_bytes_s, workload).front().choice;
}

std::unique_ptr<LoadedModel> ChooseDeviceAndLoad(Catalog catalog, const EngineOptions& options,
                                                 size_t ram_bytes) {
  std::unique_ptr<io::Disk> disk = OpenDisk(catalog, options);
  const size_t context = std::clamp<size_t>(options.context, 1, catalog.config.context);
  const auto load_on = [&](const Device& device, Catalog own) {
    std::unique_ptr<Backend> backend = MakeBackendForPasses(device, own, options, ram_bytes);
    const size_t program_bytes = ProgramBytes(*backend, own, options);
    return LoadOn(std::move(backend), std::move(own), std::move(disk), options, context,
                  program_bytes);
  };
  const Device device = ChooseDevice(catalog, options, ram_bytes, context);
  if (!options.device.is_auto() || !device.is_gpu()) return load_on(device, std::move(catalog));
  try {
    return load_on(device, catalog);
  } catch (const Error& error) {
    if (!IsOfTheDevice(error)) throw;
    disk = OpenDisk(catalog, options);
    std::unique_ptr<LoadedModel> model = load_on(Device::Cpu(), std::move(catalog));
    NoticeRefusal(device, error);
    return model;
  }
}

// Gives `load` the RAM budget. The notice of a lower one comes last, when any cap is known.
template <typename Load>
auto LoadWithinRam(const EngineOptions& options, const Load& load) {
  const RamBudget budget(options);
  try {
    auto loaded = load(budget.bytes());
    budget.NoticeIfLowered(&loaded->backend().ram());
    return loaded;
  } catch (const Error&) {
    budget.NoticeIfLowered(nullptr);
    throw;
  }
}

}  // namespace

std::unique_ptr<LoadedModel> LoadModel(Catalog catalog, const EngineOptions& options) {
  RequireFitShare(catalog, options);
  catalog.config.mla.cache_type = options.cache_type;
  if (options.expert_device && !options.link)
    Notice("--expert-device is not used, because mpirun did not start this run");
  std::unique_ptr<LoadedModel> model = LoadWithinRam(options, [&](size_t ram_bytes) {
    return ChooseDeviceAndLoad(std::move(catalog), options, ram_bytes);
  });
  const Backend& backend = model->backend();
  NoticeUnusedCardFlags(backend, options);
  model->weights().balloon().Watch(PressureSource::OfSystem(backend.ram().budget_bytes()));
  if (options.link) model->Lead(options.link, MarkWeights(options.model));
  return model;
}

std::unique_ptr<cluster::ExpertHost> LoadExpertHost(const Catalog& catalog, io::Reader& reader,
                                                    const EngineOptions& options) {
  if (catalog.expert_count() == 0) Fail(ErrorKind::kUsage, "its model has no routed experts");
  std::unique_ptr<cluster::ExpertHost> host = LoadWithinRam(options, [&](size_t ram_bytes) {
    std::unique_ptr<Backend> backend = MakeBackendForExperts(catalog, options, ram_bytes);
    const size_t program_bytes = ProgramBytes(*backend, catalog, options);
    return std::make_unique<cluster::ExpertHost>(catalog, reader, std::move(backend),
                                                 options.expert_cache_bytes.value_or(SIZE_MAX),
                                                 program_bytes);
  });
  host->balloon().Watch(PressureSource::OfSystem(host->backend().ram().budget_bytes()));
  return host;
}

std::unique_ptr<io::Disk> OpenDisk(const Catalog& catalog, const EngineOptions& options) {
  return io::MakePacedDisk(io::OpenUncached(catalog.table), catalog.table, options.pace_gb_s);
}

bool IsWorthAGpu(const Catalog& catalog) {
  return ReleasedSpineBytes(catalog) >= kSmallestSpineForGpu;
}

std::vector<plan::Forecast> ForecastDevices(const Catalog& catalog, const EngineOptions& options,
                                            size_t ram_bytes, double read_bytes_s,
                                            const plan::Workload& workload, bool times_decoding) {
  std::vector<plan::Forecast> forecasts;
  std::vector<std::pair<Device, Error>> refusals;
  for (const Device& device : ListCandidates(catalog, options)) {
    try {
      forecasts.push_back(
          ForecastOn(device, catalog, options, ram_bytes, read_bytes_s, workload, times_decoding));
    } catch (const Error& error) {
      if (!IsOfTheDevice(error)) throw;
      refusals.emplace_back(device, error);
    }
  }
  if (forecasts.empty()) throw Error(refusals.front().second);
  for (const auto& [device, error] : refusals) NoticeRefusal(device, error);
  RankForecasts(forecasts);
  return forecasts;
}

void RankForecasts(std::vector<plan::Forecast>& forecasts) {
  std::ranges::sort(forecasts, {}, [](const plan::Forecast& forecast) {
    return std::pair(!IsTakenUntimed(forecast.choice), forecast.RequestSeconds());
  });
}

}  // namespace deltafin
