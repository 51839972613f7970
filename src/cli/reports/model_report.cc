#include "cli/reports/model_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "api/json.h"
#include "base/strings.h"
#include "base/system/machine.h"
#include "measure/model/arm_summary.h"

namespace deltafin::cli {
namespace {

using api::Json;

constexpr int kRecordVersion = 1;

std::string Label(const measure::ModelReport& report) {
  bool paces_drives = false;
  const char* links = "";
  for (const measure::ArmReport& arm : report.arms) {
    paces_drives |= !arm.arm.engine.pace_gb_s.empty();
    if (arm.arm.engine.pace_link_gb_s) links = ", with emulated links";
  }
  return fmt::format("{} weights{} on {} drives{}",
                     report.is_rig || report.config.is_synthetic ? "synthetic" : "trained",
                     report.is_rig ? " and routes" : "", paces_drives ? "emulated" : "real", links);
}

measure::Spread RateOf(const measure::Spread& seconds) {
  return {1 / seconds.median, 1 / seconds.most, 1 / seconds.least};
}

const char* LimitOf(const measure::PhaseSummary& phase) {
  if (phase.roof_s() == 0) return "none";
  return phase.drives_s >= phase.uploads_s ? "drives" : "uploads";
}

Json ToJson(const measure::Spread& spread) {
  return {{"median", spread.median}, {"min", spread.least}, {"max", spread.most}};
}

template <typename Number>
Json ToJson(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
}

// Each GPU's budget, if --vram gives them.
std::vector<size_t> ListVram(const EngineOptions& engine) {
  std::vector<size_t> budgets;
  for (size_t gpu = 0; gpu <= engine.further_gpus.size(); ++gpu) {
    if (const std::optional<size_t> bytes = engine.VramOf(gpu)) budgets.push_back(*bytes);
  }
  return budgets;
}

Json ToJson(const measure::PhaseSummary& phase) {
  Json json = {{"seconds", ToJson(phase.seconds)},
               {"roof_s", phase.roof_s()},
               {"roof", LimitOf(phase)},
               {"needed_bytes", phase.needed_bytes},
               {"uploaded_bytes", phase.uploaded_bytes},
               {"cpu_share", phase.cpu_share},
               {"cache_hit_rate", phase.cache_hit_rate},
               {"guesses", phase.prefetches},
               {"guesses_used", phase.prefetches_used}};
  for (size_t i = 0; i < phase.time.size(); ++i) {
    json["time_s"][std::string(kActivityNames[i])] = phase.time[i];
  }
  return json;
}

Json ToJson(const measure::ArmReport& report) {
  const measure::BenchmarkArm& arm = report.arm;
  const measure::ArmSummary summary = measure::Summarize(report);
  const std::vector<size_t> vram = ListVram(arm.engine);
  const measure::ArmRun& first = report.runs.front();
  Json json = {{"flags", arm.flags},
               {"device", first.device},
               {"exact", IsExact(arm.engine.spine, arm.engine.cache_type)},
               {"cache_type", NameOf(arm.engine.cache_type)},
               {"spine", NameOf(arm.engine.spine)},
               {"ram_bytes", ToJson(arm.engine.ram_bytes)},
               {"vram_bytes",
                vram.empty() ? Json() : Json(std::accumulate(vram.begin(), vram.end(), size_t{0}))},
               {"gpu_vram_bytes", vram},
               {"expert_cache_bytes", ToJson(arm.engine.expert_cache_bytes)},
               {"prefetch", !arm.no_prefetch},
               {"pace_gb_s", arm.engine.pace_gb_s},
               {"drive_gb_s", report.drive_gb_s},
               {"pace_link_gb_s", ToJson(arm.engine.pace_link_gb_s)},
               {"link_gb_s", report.link_gb_s},
               {"arch", arm.routes ? Json(NameOf(arm.rig_family())) : Json()},
               {"routes", arm.routes ? Json(NameOf(*arm.routes)) : Json()},
               {"expert_form", NameOf(report.experts)},
               {"stored_expert_bytes", first.expert_bytes},
               {"prompt_tokens", arm.prompt_tokens},
               {"new_tokens", arm.new_tokens},
               {"parallel", arm.requests},
               {"scripted_acceptance", arm.acceptance},
               {"drafter_bytes", arm.drafter_bytes},
               {"drafted", first.drafted},
               {"accepted", first.accepted},
               {"passes", first.passes},
               {"runs", report.runs.size()},
               {"load_s", first.load_s},
               {"peak_ram_bytes",
                std::ranges::max(report.runs, {}, &measure::ArmRun::peak_ram_bytes).peak_ram_bytes},
               {"first_token_s", ToJson(summary.prompt.seconds)},
               {"decode_tok_s", nullptr},
               {"prompt", ToJson(summary.prompt)},
               {"token", nullptr}};
  if (summary.token) {
    json["decode_tok_s"] = ToJson(RateOf(summary.token->seconds));
    json["token"] = ToJson(*summary.token);
  }
  return json;
}

std::string DescribeExperts(ExpertForm form, const measure::ArmRun& run) {
  if (run.expert_bytes == 0) return "";
  return fmt::format(", {} experts of {}", NameOf(form), FormatBytes(run.expert_bytes));
}

std::string DescribeDrafts(const measure::ArmRun& run) {
  if (run.drafted == 0) return "";
  return fmt::format(", {} of {} drafts accepted in {} passes", run.accepted, run.drafted,
                     run.passes);
}

std::string Heading(std::string_view figure) {
  std::string text =
      fmt::format("arm{:>28}{:>9}{:>8}{:>7}{:>7}  |", figure, "roof", "of it", "hits", "CPU");
  for (const std::string_view name : kActivityNames) text += fmt::format("{:>11}", name);
  return text + '\n';
}

std::string Line(size_t index, const measure::Spread& figure, double roof,
                 const measure::PhaseSummary& phase) {
  std::string shown = fmt::format("{:.3g}", figure.median);
  if (figure.least < figure.most) {
    shown += fmt::format(" ({:.3g}-{:.3g})", figure.least, figure.most);
  }
  const bool has_roof = phase.roof_s() > 0;
  std::string text = fmt::format(
      "{:>3}{:>28}{:>9}{:>8}{:>6.0f}%{:>6.0f}%  |", index + 1, shown,
      has_roof ? fmt::format("{:.{}g}", roof, roof < 999 ? 3 : 6) : "-",
      has_roof ? fmt::format("{:.0f}%", 100 * phase.roof_s() / phase.seconds.median) : "-",
      100 * phase.cache_hit_rate, 100 * phase.cpu_share);
  for (const double seconds : phase.time) text += fmt::format("{:>11.1f}", 1e3 * seconds);
  return text + '\n';
}

}  // namespace

std::string FormatAsRecord(const measure::ModelReport& report, const std::string& command) {
  Json json = {{"version", kRecordVersion},
               {"command", command},
               {"label", Label(report)},
               {"machine", {{"cpu", ProcessorName()}, {"cores", UsableCores()}}},
               {"model",
                {{"rig", report.is_rig},
                 {"layers", report.config.layers()},
                 {"experts", report.config.router.experts},
                 {"hidden", report.config.hidden},
                 {"vocab", report.config.vocab}}},
               {"start_s", report.start_s},
               {"unpaced_gb_s", report.supply.unpaced_gb_s},
               {"upload_gb_s", report.supply.upload_gb_s},
               {"same_tokens", !measure::FindDisagreement(report.arms)}};
  for (const measure::ArmReport& arm : report.arms) json["arms"].push_back(ToJson(arm));
  // A path need not be UTF-8.
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string FormatAsTables(const measure::ModelReport& report) {
  std::string arms, prompts, tokens;
  for (size_t i = 0; i < report.arms.size(); ++i) {
    const auto& [arm, drive_gb_s, runs, link_gb_s, experts] = report.arms[i];
    arms += fmt::format(
        "{:>3}  {}{}{}, {} + {} tokens, drives of {:.4g} GB/s{}{}{}{}, {}{}{}\n", i + 1, arm.flags,
        arm.flags.empty() ? "" : ": ", runs.front().device, arm.prompt_tokens, arm.new_tokens,
        drive_gb_s,
        arm.engine.pace_link_gb_s && link_gb_s > 0
            ? fmt::format(", an emulated link of {:.4g} GB/s", link_gb_s)
            : "",
        DescribeExperts(experts, runs.front()), arm.family == ModelFamily::kK31 ? ", K3.1" : "",
        arm.routes == Routes::kVaried ? ", varied routes" : "", Counted(runs.size(), "run"),
        IsExact(arm.engine.spine, arm.engine.cache_type) ? "" : ", lossy",
        DescribeDrafts(runs.front()));
    const auto [prompt, token] = measure::Summarize(report.arms[i]);
    prompts += Line(i, prompt.seconds, prompt.roof_s(), prompt);
    if (token) tokens += Line(i, RateOf(token->seconds), 1 / token->roof_s(), *token);
  }
  std::string text = fmt::format(
      "{} layers of {} experts: {}\n{}\nMedians and ranges | where the time went, in ms\n{}{}",
      report.config.layers(), report.config.router.experts, Label(report), arms,
      Heading("first token, s"), prompts);
  if (!tokens.empty()) text += '\n' + Heading("decoding, tok/s") + tokens;
  return text;
}

}  // namespace deltafin::cli
