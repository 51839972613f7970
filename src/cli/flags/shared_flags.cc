#include "cli/flags/shared_flags.h"

#include <fmt/format.h>

#include "base/sizes.h"

namespace deltafin::cli {
namespace {

constexpr uint64_t kMaxThreads = 1024;

// Appends the CPU's targets and the GPU drivers.
void AppendDevices(std::string& help, std::vector<const char*>& suggestions) {
  help += ", cpu:TARGET such as cpu:avx2";
  for (const Driver* driver : GpuDrivers()) {
    help += fmt::format(", {0} or {0}:N", driver->name);
    suggestions.emplace_back(driver->name);
  }
}

}  // namespace

void AddModelFlag(const Flags& flags, std::optional<std::string>& model) {
  flags.AddText("--model,--model-root", "M",
                "A store, a checkpoint, k3.1 or mini (default: $DELTAFIN_ROOT, else your store)",
                model, {"mini", "k3.1"});
}

void AddDriveFlag(const Flags& flags, const char* help, std::vector<io::DriveChoice>& drives) {
  flags.AddEach("--drive", "DIR[:GBPS]", help, drives, ParseDrive);
}

void AddPaceFlag(const Flags& flags, std::vector<double>& pace_gb_s) {
  flags.Add("--pace", "R1,R2,...", "Limit each drive to that many GB/s, to emulate slower ones",
            pace_gb_s, ParseRates);
}

void AddJsonFlag(const Flags& flags, bool& json) {
  flags.AddSwitch("--json", "Print one JSON object", json);
}

void AddThreadsFlag(const Flags& flags, std::optional<size_t>& threads) {
  flags.Add("--threads", "N", "Threads for arithmetic (default: all cores)", threads,
            Count(1, kMaxThreads));
}

void AddDeviceFlag(const Flags& flags, std::string help, std::vector<const char*> suggestions,
                   Device& device) {
  AppendDevices(help, suggestions);
  flags.Add("--device", "D", help.c_str(), device, Device::Parse).suggestions =
      std::move(suggestions);
}

void AddDevicesFlag(const Flags& flags, std::string help,
                    std::function<void(std::vector<Device>)> take) {
  std::vector<const char*> suggestions = {"auto", "cpu"};
  AppendDevices(help, suggestions);
  help += "; or several GPUs, with commas between them";
  Flag& flag = flags.Append("--device", "D", help.c_str());
  flag.take = [take = std::move(take)](const std::string& text) { take(Device::ParseList(text)); };
  flag.suggestions = std::move(suggestions);
}

void AddEngineFlags(const Flags& flags, EngineOptions& engine) {
  AddDevicesFlag(flags, "auto (default), cpu",
                 std::bind_front(&EngineOptions::SetDevices, &engine));
  flags.Add("--cpu-share", "MODE",
            "auto (default: beside a GPU, the CPU multiplies weights in RAM), or off",
            engine.shares_with_cpu, ParseCpuShare, {"auto", "off"});
  AddThreadsFlag(flags, engine.threads);
  flags.Add("--ram", "SIZE",
            "Total for the process, such as 48G (default: nearly all that is free)",
            engine.ram_bytes, ParseBudget);
  flags.Add("--vram", "SIZE[,...]",
            "Total on each GPU: one for all, or a list (default: what is free)", engine.vram_bytes,
            ParseBudgets);
  flags.Add("--expert-cache", "SIZE", "A cap on the memory that caches experts; 0 turns it off",
            engine.expert_cache_bytes, ParseBytes);
  flags.Add("--spine", "FORM", "exact (default: losslessly packed), bf16, or int8 (lossy)",
            engine.spine, ParseSpineForm, {"exact", "bf16", "int8"});
  flags.Add("--cache-type", "T",
            "The attention cache: f32 (default), or bf16 (half the size, lossy)", engine.cache_type,
            ParseCacheType, {"f32", "bf16"});
  flags.Add("--draft", "D", "auto (default: where it pays), off, or always lookup, dspark or qwen",
            engine.draft.mode, ParseDraftMode, {"auto", "off", "lookup", "dspark", "qwen"});
  flags.AddText("--draft-model", "DIR", "A DSpark or Qwen3 folder, in place of the installed ones",
                engine.draft.model);
  flags.Add("--draft-width", "N", "The most drafts in a pass. Default 63, or 7 for a named drafter",
            engine.draft.width, Count(1, draft::kMostDrafts));
  flags.AddText("--cache-dir", "DIR",
                "Where prefixes and heat are saved (default: your cache folder)", engine.cache_dir);
  flags.Add("--prefix-cache", "SIZE", "The most that saved prefixes take on disk. Default 32G",
            engine.prefix_cache_bytes, ParseBytes);
  flags.AddSwitch("--no-prefix-cache", "Neither use nor save prefixes", engine.no_prefix_cache);
  AddPaceFlag(flags, engine.pace_gb_s);
  flags.Add("--pace-link", "GBPS",
            "Limit each GPU's uploads to that many GB/s, to emulate a slower link",
            engine.pace_link_gb_s, ParseRate);
}

void AddExpertDeviceFlag(const Flags& flags, EngineOptions& engine) {
  flags.Add("--expert-device", "D",
            "The device of every rank but rank 0 (default: as --device; auto is the CPU)",
            engine.expert_device, Device::Parse);
}

void AddRankFlags(Command& command, EngineOptions& engine) {
  const Flags flags(command, "Under mpirun");
  AddExpertDeviceFlag(flags, engine);
  flags.Add("--rank-timeout", "S", "The silence after which a rank counts as lost. Default 30",
            engine.rank_timeout_s, Number(1, 86'400));
}

void AddTimelineFlag(const Flags& flags, std::optional<std::filesystem::path>& timeline) {
  flags.AddText("--timeline", "F", "Write what each thread did and when, for Perfetto", timeline)
      .MarkOutput();
}

}  // namespace deltafin::cli
