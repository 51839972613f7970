#include "cli/reports/plan_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "api/json.h"
#include "api/model_name.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace deltafin::cli {
namespace {

using api::Json;

// These tables are indexed by enumerators.
constexpr std::array kSourceKeys = {"checkpoint", "store", "future_store"};
constexpr std::array kSourcePhrases = {"a checkpoint, read in place", "a store",
                                       "as the store that setup would make"};
constexpr std::array kFormPhrases = {"exact, packed where that helps", "exact, as BF16",
                                     "rounded to int8, which is lossy"};
constexpr std::array kRateKeys = {"stated", "measured", "paced", "shared", "missing"};
constexpr std::array kLimitKeys = {"compute", "expert_reads", "spine_reads",
                                   "uploads", "network",      "weights_in_ram"};
constexpr std::array kLimitPhrases = {"compute",
                                      "the drives, reading experts",
                                      "the drives, reading the spine",
                                      "uploads to the GPU",
                                      "the network",
                                      "the weights in RAM"};
constexpr std::array kLimitAdvice = {"faster drives would gain little",
                                     "more drives or more memory would be faster",
                                     "more memory would be faster",
                                     "more VRAM would be faster",
                                     "a faster link would gain more than further hosts",
                                     "more VRAM or faster RAM would gain more than further drives"};
constexpr std::array kUpgradeKeys = {"drives", "ram", "vram", "gpu", "experts"};

template <size_t kCount, typename Enum>
const char* Pick(const std::array<const char*, kCount>& names, Enum value) {
  return names.at(static_cast<size_t>(value));
}

bool IsVram(const Residency& residency, size_t tier) { return tier + 1 < residency.tiers.size(); }

size_t StreamedSpineBytes(const Residency& residency) {
  size_t bytes = 0;
  for (const Residency::Placement& piece : residency.pieces) {
    if (!piece.tier) bytes += piece.stored.bytes();
  }
  return bytes;
}

uint64_t DiskBytes(const plan::DrivePlan& plan) {
  uint64_t bytes = 0;
  for (const plan::PlannedDrive& drive : plan.drives) bytes += drive.bytes;
  return bytes;
}

// The CPU's part of the weights' bytes that a pass multiplies.
double CpuShare(const plan::Forecast& forecast, const plan::PassTime& time) {
  const bool is_alone = forecast.machine.processors.front().kind == plan::Processor::Kind::kCpu;
  return is_alone ? 1 : time.cpu_bytes / time.weight_bytes;
}

Json TimeAsJson(const plan::PassTime& time) {
  return {{"seconds", time.seconds},
          {"limit", Pick(kLimitKeys, plan::FindLimit(time))},
          {"compute_s", time.compute_s},
          {"cpu_s", time.cpu_s},
          {"expert_reads_s", time.expert_reads_s},
          {"spine_reads_s", time.spine_reads_s},
          {"uploads_s", time.uploads_s},
          {"network_s", time.network_s},
          {"network_bytes", std::llround(time.network_bytes)}};
}

Json MemoryAsJson(const Residency& residency) {
  Json memory = Json::object();
  Json gpus = Json::array();
  for (size_t index = 0; index < residency.tiers.size(); ++index) {
    const Residency::Tier& tier = residency.tiers[index];
    const Json entry = {{"budget_bytes", tier.budget_bytes},
                        {"cap_reason", tier.cap_reason.empty() ? Json() : Json(tier.cap_reason)},
                        {"spine_bytes", tier.spine_bytes},
                        {"experts", tier.experts},
                        {"expert_bytes", tier.expert_bytes},
                        {"transit_bytes", tier.staging_bytes},
                        {"other_bytes", tier.other_bytes}};
    if (IsVram(residency, index)) gpus.push_back(entry);
    if (index == 0 || !IsVram(residency, index))
      memory[IsVram(residency, index) ? "vram" : "ram"] = entry;
  }
  memory["gpus"] = gpus;
  return memory;
}

Json DrivesAsJson(const plan::DrivePlan& plan) {
  Json drives = Json::array();
  for (const plan::PlannedDrive& drive : plan.drives) {
    drives.push_back({{"path", drive.folder.string()},
                      {"bytes", drive.bytes},
                      {"free_bytes", drive.free_bytes ? Json(*drive.free_bytes) : Json()},
                      {"gb_s", drive.gb_s},
                      {"rate", Pick(kRateKeys, drive.rate)},
                      {"same_disk_as", drive.same_disk_as ? Json(*drive.same_disk_as) : Json()}});
  }
  return drives;
}

Json UpgradesAsJson(const Plan& plan) {
  Json upgrades = Json::array();
  for (const plan::Upgrade& upgrade : plan.upgrades) {
    upgrades.push_back({{"add", Pick(kUpgradeKeys, upgrade.kind)},
                        {"drives", upgrade.drives},
                        {"drive_gb_s", upgrade.drive_gb_s},
                        {"memory_bytes", upgrade.added_bytes},
                        {"expert_form", NameOf(upgrade.expert_form)},
                        {"projection", true},
                        {"decode_tok_s", 1 / upgrade.token_s},
                        {"varied_decode_tok_s", 1 / upgrade.varied_token_s},
                        {"first_token_s", upgrade.first_token_s},
                        {"limit", Pick(kLimitKeys, upgrade.limit)}});
  }
  return upgrades;
}

Json SpeedAsJson(const plan::Forecast& forecast) {
  return {{"device", forecast.device},
          {"expert_form", NameOf(forecast.expert_form)},
          {"stored_expert_bytes", forecast.stored_expert_bytes},
          {"decode_tok_s", 1 / forecast.token.seconds},
          {"varied_decode_tok_s", 1 / forecast.varied_token.seconds},
          {"first_token_s", forecast.prompt.seconds}};
}

std::string Line(std::string_view label, const std::string& value) {
  return fmt::format("{:<13}{}\n", label, value);
}

// From varied routes to a chat's, or one figure if they look the same.
std::string FormatRange(const std::string& varied, const std::string& chat) {
  return varied == chat ? chat : fmt::format("{} to {}", varied, chat);
}

std::string FormatRates(double varied_token_s, double token_s) {
  const auto format = [](double tok_s) {
    return tok_s < 100 ? fmt::format("{:#.3g}", tok_s) : fmt::format("{:.0f}", tok_s);
  };
  return FormatRange(format(1 / varied_token_s), format(1 / token_s)) + " tok/s";
}

std::string FormatRates(const plan::Forecast& forecast) {
  return FormatRates(forecast.varied_token.seconds, forecast.token.seconds);
}

std::string DescribeAlternative(std::string_view name, const plan::Forecast& other) {
  return Line("", fmt::format("not {}: {}, first token after {}", name, FormatRates(other),
                              FormatDuration(other.prompt.seconds)));
}

std::string NameExperts(const plan::Forecast& forecast) {
  return fmt::format("{}, {} each", NameOf(forecast.expert_form),
                     FormatBytes(forecast.stored_expert_bytes));
}

std::string DescribeExperts(const Plan& plan) {
  if (plan.config.expert_count() == 0) return "";
  const plan::Forecast& forecast = plan.forecasts.front();
  const ExpertForm choice = plan.form_choice.form;
  std::string text =
      Line("experts", fmt::format("{}; setup --experts auto would choose {}", NameExperts(forecast),
                                  choice == forecast.expert_form ? "the same" : NameOf(choice)));
  if (plan.other_form) text += DescribeAlternative(NameExperts(*plan.other_form), *plan.other_form);
  return text;
}

std::string DescribeNetwork(const Plan& plan) {
  const plan::Network& network = plan.workload.network;
  if (network.hosts == 1) return "";
  return Line("hosts", fmt::format("{} with the drives, RAM and cores of this one, each expert on "
                                   "{}; below is rank 0",
                                   network.hosts, network.replicas)) +
         Line("",
              fmt::format("{:g} Gbit/s and {:g} ms each way, carrying {} a token",
                          network.link_bytes_s * 8e-9, network.delay_s * 1e3,
                          FormatBytes(std::llround(plan.forecasts.front().token.network_bytes))));
}

std::string DescribeProjection(const PlanRequest& request) {
  if (!request.machine) return "";
  return Line("projection",
              fmt::format("for {}, from the rates that are stated for it", request.machine->name)) +
         Line("", "nothing was timed or run here, and every figure below is projected");
}

std::string ListSources(const PlanRequest& request) {
  if (!request.machine) return "";
  std::string text;
  for (const auto& [label, lines] : {std::pair("sources", &request.machine->sources),
                                     std::pair("assumed", &request.machine->assumed)}) {
    for (const std::string& line : *lines) text += Line(&line == lines->data() ? label : "", line);
  }
  return text.empty() ? "" : "\n" + text;
}

std::string NameTier(const Residency& residency, size_t tier) {
  if (!IsVram(residency, tier)) return "RAM";
  return residency.tiers.size() > 2 ? fmt::format("VRAM {}", tier + 1) : "VRAM";
}

std::string DescribeModel(const PlanRequest& request, const Plan& plan) {
  const std::filesystem::path& model = request.engine.model;
  const std::string name = model.empty()
                               ? fmt::format("{}, from built-in sizes", NameOf(plan.config.family))
                               : model.string();
  std::string text = Line("model", fmt::format("{}: {}", name, Pick(kSourcePhrases, plan.source)));
  text += Line(
      "", fmt::format("{} layers, {} experts", plan.config.layers(), plan.config.expert_count()));
  text += Line("spine", Pick(kFormPhrases, request.engine.spine));
  if (request.engine.cache_type == CacheType::kBf16)
    text += Line("cache", "rounded to BF16, which is lossy");
  text += DescribeExperts(plan);
  text += Line("device", plan.forecasts.front().device);
  for (const plan::Forecast& other : std::span(plan.forecasts).subspan(1))
    text += DescribeAlternative(other.device, other);
  return text + DescribeNetwork(plan);
}

std::string TabulateMemory(const Plan& plan) {
  const plan::Forecast& forecast = plan.forecasts.front();
  const Residency& residency = forecast.residency;
  constexpr std::string_view kRow = "{:<13}{:>9}{:>10}{:>18}{:>12}{:>10}\n";
  std::string text =
      fmt::format(kRow, "memory", "budget", "spine", "experts", "in transit", "other");
  for (size_t index = 0; index < residency.tiers.size(); ++index) {
    const Residency::Tier& tier = residency.tiers[index];
    text += fmt::format(kRow, "  " + NameTier(residency, index), FormatBytes(tier.budget_bytes),
                        FormatBytes(tier.spine_bytes),
                        fmt::format("{} ({})", FormatBytes(tier.expert_bytes), tier.experts),
                        FormatBytes(tier.staging_bytes), FormatBytes(tier.other_bytes));
  }
  if (const Residency::Tier& ram = residency.tiers.back(); !ram.cap_reason.empty()) {
    text += fmt::format("  the budget is capped at {}, because {}\n", FormatBytes(ram.budget_bytes),
                        ram.cap_reason);
  }
  if (const size_t streamed = StreamedSpineBytes(residency); streamed > 0) {
    text += fmt::format("  {} of the spine does not fit, and is read for every token\n",
                        FormatBytes(streamed));
  }
  if (const size_t all = plan.config.expert_count(); forecast.cached_experts < all) {
    text +=
        fmt::format("  {} of the {} experts are cached, and a token reads about {} of experts\n",
                    forecast.cached_experts > 0 ? std::to_string(forecast.cached_experts) : "none",
                    all, FormatBytes(forecast.streamed_expert_bytes));
  }
  return text;
}

std::string TabulateDrives(const Plan& plan) {
  constexpr std::string_view kRow = "{:<13}{:>9}{:>10}{:>8}  {:<10}{}\n";
  std::string text = fmt::format("{:<13}{:>9}{:>10}{:>8}\n", "drives", "holds", "free", "GB/s");
  for (size_t index = 0; index < plan.drives.drives.size(); ++index) {
    const plan::PlannedDrive& drive = plan.drives.drives[index];
    std::string place = drive.folder.string();
    if (drive.same_disk_as) place += fmt::format(", on the disk of {}", *drive.same_disk_as + 1);
    text += fmt::format(kRow, fmt::format("  {}", index + 1), FormatBytes(drive.bytes),
                        drive.free_bytes ? FormatBytes(*drive.free_bytes) : "",
                        fmt::format("{:.2f}", drive.gb_s), Pick(kRateKeys, drive.rate), place);
  }
  if (plan.drives.drives.size() > 1) {
    text += fmt::format("{:<13}{:>9}{:>18.2f}\n", "  together", FormatBytes(DiskBytes(plan.drives)),
                        plan.drives.read_bytes_s / 1e9);
  }
  if (plan.drives.lacking_bytes > 0) {
    text += fmt::format("  the store does not fit: free {} more, or add a --drive\n",
                        FormatBytes(plan.drives.lacking_bytes));
  }
  if (plan.source == Plan::Source::kFutureStore && plan.workload.network.hosts == 1) {
    text += fmt::format("  the checkpoint takes {}, which setup --move frees as it goes\n",
                        FormatBytes(plan.checkpoint_bytes));
  }
  return text;
}

std::string DescribeLimit(const plan::PassTime& time) {
  std::string busy = "busy: compute " + FormatDuration(time.compute_s);
  for (const auto& [name, seconds] :
       {std::pair("the CPU's part of that", time.cpu_s),
        std::pair("expert reads", time.expert_reads_s),
        std::pair("spine reads", time.spine_reads_s), std::pair("uploads", time.uploads_s),
        std::pair("network", time.network_s)}) {
    if (seconds > 0) busy += fmt::format(", {} {}", name, FormatDuration(seconds));
  }
  return Line("", fmt::format("limited by {}", Pick(kLimitPhrases, plan::FindLimit(time)))) +
         Line("", busy);
}

std::string DescribeCpuShare(const plan::Forecast& forecast) {
  const std::vector<plan::Processor>& processors = forecast.machine.processors;
  if (processors.size() == 1 || processors.back().has_vram()) return "";
  const bool is_cpu = processors.back().kind == plan::Processor::Kind::kCpu;
  return Line("", fmt::format("{} multiplies {:.0f}% of the weights' bytes",
                              is_cpu ? "the CPU" : processors.back().name,
                              100 * CpuShare(forecast, forecast.token)));
}

std::string NameUpgrade(const plan::Upgrade& upgrade) {
  using Kind = plan::Upgrade::Kind;
  if (upgrade.kind == Kind::kDrives)
    return fmt::format("{} of {:.3g} GB/s", Counted(upgrade.drives, "drive"), upgrade.drive_gb_s);
  if (upgrade.kind == Kind::kExperts)
    return fmt::format("setup --experts {}", NameOf(upgrade.expert_form));
  if (upgrade.kind == Kind::kGpu) return "a GPU like the first";
  return fmt::format("{} GiB of {}", upgrade.added_bytes / kGiB,
                     upgrade.kind == Kind::kRam ? "RAM" : "VRAM");
}

std::string TabulateUpgrades(const Plan& plan) {
  constexpr std::string_view kRow = "{:<27}{:>22}{:>7}{:>13}  {}\n";
  std::string text =
      fmt::format(kRow, "projected, if you add", "decoding", "gain", "first token", "limited by");
  for (const plan::Upgrade& upgrade : plan.upgrades) {
    const double gain = plan.forecasts.front().token.seconds / upgrade.token_s - 1;
    text += fmt::format(kRow, "  " + NameUpgrade(upgrade),
                        FormatRates(upgrade.varied_token_s, upgrade.token_s),
                        fmt::format("{:+}%", std::llround(100 * gain)),
                        FormatDuration(upgrade.first_token_s), Pick(kLimitPhrases, upgrade.limit));
  }
  return text;
}

std::string DescribeDecoding(const plan::Forecast& forecast, size_t context) {
  const std::string varied_hits = fmt::format("{:.0f}", 100 * forecast.varied_hit_rate);
  const std::string hits = fmt::format("{:.0f}", 100 * forecast.hit_rate);
  std::string text =
      Line("decoding", fmt::format("{} at a context of {}, with {}% cache hits",
                                   FormatRates(forecast), context, FormatRange(varied_hits, hits)));
  if (varied_hits != hits)
    text +=
        Line("", "from varied text to a chat, by synthetic routes; single figures are a chat's");
  return text;
}

std::string DescribeSharing(const plan::Sharing& sharing) {
  if (sharing.requests == 1) return "1 request at a time, since more would not be faster";
  return fmt::format("{} requests at a time, for {:.1f} times fewer bytes a token",
                     sharing.requests, sharing.gain);
}

}  // namespace

std::string DescribeSpeed(const Plan& plan) {
  const plan::Forecast& forecast = plan.forecasts.front();
  std::string context = fmt::format("up to {} tokens", forecast.longest_context);
  if (forecast.longest_context_at_full_speed < forecast.longest_context) {
    context += fmt::format("; past {} it displaces spine", forecast.longest_context_at_full_speed);
  }
  const size_t passes = forecast.prompt_passes;
  return Line("context", context) +
         Line("first token",
              fmt::format("after {}, for a prompt of {} in {}",
                          FormatDuration(forecast.prompt.seconds),
                          Counted(plan.workload.prompt_tokens, "token"), Counted(passes, "pass"))) +
         DescribeLimit(forecast.prompt) + DescribeDecoding(forecast, plan.workload.context) +
         DescribeCpuShare(forecast) + DescribeLimit(forecast.token) +
         Line("", Pick(kLimitAdvice, plan::FindLimit(forecast.token))) +
         Line("parallel", DescribeSharing(forecast.sharing));
}

std::string FormatMachine(const PlanRequest& request, const Plan& plan) {
  if (request.machine) return request.machine->json;
  // If `auto` has timed both, a card's forecast has the rates of the CPU beside it too.
  const auto widest = std::ranges::max_element(
      plan.forecasts, {},
      [](const plan::Forecast& forecast) { return forecast.machine.processors.size(); });
  return FormatMeasuredMachine(widest->machine, plan.drives);
}

std::string FormatAsJson(const PlanRequest& request, const Plan& plan) {
  const plan::Forecast& forecast = plan.forecasts.front();
  Json others = Json::array();
  for (const plan::Forecast& other : std::span(plan.forecasts).subspan(1))
    others.push_back(SpeedAsJson(other));
  const Json json = {
      {"projection", request.machine.has_value()},
      {"model", request.engine.model.string()},
      {"model_name", api::ModelName(plan.config.family)},
      {"source", Pick(kSourceKeys, plan.source)},
      {"layers", plan.config.layers()},
      {"experts", plan.config.expert_count()},
      {"expert_form", NameOf(forecast.expert_form)},
      {"stored_expert_bytes", forecast.stored_expert_bytes},
      {"auto_expert_form", NameOf(plan.form_choice.form)},
      {"other_expert_form", plan.other_form ? SpeedAsJson(*plan.other_form) : Json()},
      {"spine", NameOf(request.engine.spine)},
      {"exact", IsExact(request.engine.spine, request.engine.cache_type)},
      {"cache_type", NameOf(request.engine.cache_type)},
      {"device", forecast.device},
      {"slower_devices", others},
      {"hosts", plan.workload.network.hosts},
      {"homes", plan.workload.network.replicas},
      {"link_gbit_s", plan.workload.network.link_bytes_s * 8e-9},
      {"link_delay_s", plan.workload.network.delay_s},
      {"memory", MemoryAsJson(forecast.residency)},
      {"streamed_spine_bytes", StreamedSpineBytes(forecast.residency)},
      {"streamed_expert_bytes", forecast.streamed_expert_bytes},
      {"drives", DrivesAsJson(plan.drives)},
      {"read_gb_s", plan.drives.read_bytes_s / 1e9},
      {"disk_bytes", DiskBytes(plan.drives)},
      {"lacking_disk_bytes", plan.drives.lacking_bytes},
      {"checkpoint_bytes", plan.checkpoint_bytes},
      {"context", plan.workload.context},
      {"max_context", forecast.longest_context},
      {"max_context_at_full_speed", forecast.longest_context_at_full_speed},
      {"prompt_tokens", plan.workload.prompt_tokens},
      {"prompt_passes", forecast.prompt_passes},
      {"first_token_s", forecast.prompt.seconds},
      {"decode_tok_s", 1 / forecast.token.seconds},
      {"cache_hit_rate", forecast.hit_rate},
      {"varied_decode_tok_s", 1 / forecast.varied_token.seconds},
      {"varied_cache_hit_rate", forecast.varied_hit_rate},
      {"cpu_share", CpuShare(forecast, forecast.token)},
      {"parallel", forecast.sharing.requests},
      {"parallel_gain", forecast.sharing.gain},
      {"limit", Pick(kLimitKeys, plan::FindLimit(forecast.token))},
      {"prompt", TimeAsJson(forecast.prompt)},
      {"token", TimeAsJson(forecast.token)},
      {"upgrades", UpgradesAsJson(plan)},
      {"machine", Json::parse(FormatMachine(request, plan))},
      {"notes", plan.notes}};
  return api::Dump(json) + "\n";
}

std::string FormatAsText(const PlanRequest& request, const Plan& plan) {
  return fmt::format("{}{}\n{}\n{}\n{}\n{}{}", DescribeProjection(request),
                     DescribeModel(request, plan), TabulateMemory(plan), TabulateDrives(plan),
                     DescribeSpeed(plan), TabulateUpgrades(plan), ListSources(request));
}

}  // namespace deltafin::cli
