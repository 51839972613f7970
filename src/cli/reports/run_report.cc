#include "cli/reports/run_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "api/json.h"
#include "api/model_name.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace deltafin::cli {
namespace {

using api::Json;

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double HitRate(const ExpertCounts& counts) { return Ratio(counts.hits, counts.uses); }

double ReadRateGbS(const EngineStats& stats) {
  return Ratio(stats.demand.bytes / 1e9, stats.demand.seconds);
}

std::string_view DescribeRounding(const EngineStats& stats) {
  const bool rounds_cache = stats.cache_type == CacheType::kBf16;
  if (stats.spine != SpineForm::kInt8)
    return rounds_cache ? "exact weights, lossy cache (bf16)" : "exact weights";
  return rounds_cache ? "lossy weights (int8 spine), lossy cache (bf16)"
                      : "lossy weights (int8 spine)";
}

double BusyShare(const RunReport& report, const EngineStats::Drive& drive) {
  return std::min(1.0, Ratio(drive.busy_s, report.load_s + report.generate_s));
}

Json StatsAsJson(const RunReport& report) {
  const EngineStats& engine = report.engine;
  Json drives = Json::array();
  for (const EngineStats::Drive& drive : engine.drives) {
    drives.push_back(
        {{"path", drive.path}, {"bytes", drive.bytes}, {"busy_share", BusyShare(report, drive)}});
  }
  Json gpus = Json::array();
  for (const EngineStats::Tier& tier : engine.gpus()) {
    gpus.push_back({{"device", tier.gpu},
                    {"budget_bytes", tier.budget_bytes},
                    {"spine_bytes", tier.spine_bytes},
                    {"expert_bytes", tier.expert_bytes}});
  }
  Json stats = {{"model", api::ModelName(report.family)},
                {"exact", IsExact(engine.spine, engine.cache_type)},
                {"verified", engine.is_verified},
                {"spine", NameOf(engine.spine)},
                {"cache_type", NameOf(engine.cache_type)},
                {"device", engine.device},
                {"load_s", report.load_s},
                {"first_token_s", report.result.first_token_s},
                {"decode_tok_s", report.result.DecodeRate()},
                {"passes", engine.passes},
                {"prompt_tokens", report.prompt_rows},
                {"cached_tokens", report.result.cached_tokens},
                {"expert_reads", engine.experts.reads},
                {"expert_bytes_read", engine.experts.bytes_read},
                {"expert_read_gb_s", ReadRateGbS(engine)},
                {"spine_bytes_read", engine.spine_bytes_read},
                {"cache_hit_rate", HitRate(engine.experts)},
                {"guesses", engine.experts.prefetches},
                {"guesses_used", engine.experts.prefetches_used},
                {"experts_fetched", engine.experts_fetched},
                {"fetched_bytes", engine.fetched_bytes},
                {"drafted", report.result.drafted},
                {"accepted", report.result.accepted},
                {"uploaded_bytes", engine.uploaded_bytes},
                {"cpu_share", engine.cpu_share()},
                {"peak_ram_bytes", report.peak_ram_bytes},
                {"gpus", gpus},
                {"drives", drives}};
  if (!engine.pace_gb_s.empty()) stats["pace_gb_s"] = engine.pace_gb_s;
  if (engine.pace_link_gb_s) stats["pace_link_gb_s"] = *engine.pace_link_gb_s;
  for (const EngineStats::Rank& rank : engine.ranks) {
    stats["ranks"].push_back({{"host", rank.host},
                              {"share", rank.member.share.ToString()},
                              {"device", rank.member.device},
                              {"expert_uses", rank.counts.uses},
                              {"expert_reads", rank.counts.reads},
                              {"expert_bytes_read", rank.counts.bytes_read},
                              {"cache_hit_rate", HitRate(rank.counts)},
                              {"sent_bytes", rank.traffic.sent_bytes},
                              {"received_bytes", rank.traffic.received_bytes}});
  }
  return stats;
}

}  // namespace

std::string FormatAsJson(const RunReport& report) {
  Json json = {{"prompt_ids", report.prompt},
               {"ids", report.result.tokens},
               {"text", report.text},
               {"finish_reason", text::FinishReasonName(report.result.finish_reason)}};
  if (report.is_chat) json["message"] = Json::parse(text::ReplyToJson(report.result.reply));
  if (report.sampling.temperature > 0) json["seed"] = report.sampling.seed;
  if (report.result.ending == Ending::kCancelled) json["interrupted"] = true;
  json["stats"] = StatsAsJson(report);
  return api::Dump(json) + "\n";
}

std::string DescribePrompt(size_t tokens, const GenerateResult& result) {
  return fmt::format(
      "{}{}, first token after {}", Counted(tokens, "token"),
      result.cached_tokens > 0 ? fmt::format(" ({} cached)", result.cached_tokens) : "",
      FormatDuration(result.first_token_s));
}

std::string DescribeDecoding(const GenerateResult& result) {
  return fmt::format(
      "{}, {:.2f} tok/s{}", Counted(result.tokens.size(), "token"), result.DecodeRate(),
      result.drafted > 0
          ? fmt::format(", {} of {} drafts accepted", result.accepted, result.drafted)
          : "");
}

std::string FormatStatistics(const RunReport& report) {
  const EngineStats& engine = report.engine;
  const GenerateResult& result = report.result;
  std::string text = "\n";
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<9}{}\n", label, value);
  };
  line("family", NameOf(report.family));
  line("device", fmt::format("{}, {}", engine.device, DescribeRounding(engine)));
  line("load", FormatDuration(report.load_s));
  line("prompt", DescribePrompt(report.prompt_rows, result));
  line("decoding", DescribeDecoding(result));
  if (report.sampling.temperature > 0) line("seed", std::to_string(report.sampling.seed));
  line("experts", fmt::format("{} read ({}) in {} passes, {:.0f}% cache hits", engine.experts.reads,
                              FormatBytes(engine.experts.bytes_read), engine.passes,
                              100 * HitRate(engine.experts)));
  if (engine.experts_fetched > 0) {
    line("fetched", fmt::format("{} experts ({}) that the store lacked", engine.experts_fetched,
                                FormatBytes(engine.fetched_bytes)));
  }
  line("prefetch", fmt::format("{} guesses, {} used", engine.experts.prefetches,
                               engine.experts.prefetches_used));
  line("reads", fmt::format("{:.3g} GB/s while an expert was wanted", ReadRateGbS(engine)));
  if (!engine.pace_gb_s.empty())
    line("pace", fmt::format("{} GB/s, emulated", fmt::join(engine.pace_gb_s, ", ")));
  if (engine.pace_link_gb_s) line("link", fmt::format("{} GB/s, emulated", *engine.pace_link_gb_s));
  line("spine", FormatBytes(engine.spine_bytes_read) + " read");
  if (!engine.gpus().empty()) {
    line("sharing", fmt::format("the CPU multiplied {:.0f}% of the weights' bytes; {} uploaded",
                                100 * engine.cpu_share(), FormatBytes(engine.uploaded_bytes)));
  }
  line("memory", fmt::format("{} at the peak, of {}", FormatBytes(report.peak_ram_bytes),
                             FormatBytes(engine.ram_budget_bytes)));
  for (size_t number = 0; const EngineStats::Tier& tier : engine.gpus()) {
    line(fmt::format("vram {}", number++),
         fmt::format("{}: {} of spine and {} of experts, of {}", tier.gpu,
                     FormatBytes(tier.spine_bytes), FormatBytes(tier.expert_bytes),
                     FormatBytes(tier.budget_bytes)));
  }
  for (const EngineStats::Drive& drive : engine.drives) {
    line("drive", fmt::format("{}: {}, {:.0f}% busy", drive.path, FormatBytes(drive.bytes),
                              100 * BusyShare(report, drive)));
  }
  for (size_t number = 0; const EngineStats::Rank& rank : engine.ranks) {
    const std::string traffic =
        fmt::format("; {} to it, {} back", FormatBytes(rank.traffic.sent_bytes),
                    FormatBytes(rank.traffic.received_bytes));
    line(fmt::format("rank {}", number),
         fmt::format("{}, share {}: ran {} experts, read {}{}", rank.host,
                     rank.member.share.ToString(), rank.counts.uses,
                     FormatBytes(rank.counts.bytes_read), number > 0 ? traffic : ""));
    ++number;
  }
  return text;
}

}  // namespace deltafin::cli
