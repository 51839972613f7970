#include <algorithm>
#include <set>

#include "api/json.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/output.h"
#include "install/setup/download.h"
#include "install/warming.h"

namespace deltafin::cli {
namespace {

using api::Json;

constexpr size_t kShownExperts = 5;

// The numbers of experts to report on: 0, the powers of ten, and all that are used but missing.
std::set<size_t> ChooseSteps(const install::WarmPlan& plan) {
  const size_t used = plan.CountUsedMissing();
  std::set<size_t> steps = {0, used};
  for (size_t step = 10; step < used; step *= 10) steps.insert(step);
  return steps;
}

std::string DescribePlan(const install::WarmPlan& plan) {
  if (plan.missing.empty())
    return fmt::format("The store has all {} experts.\n", plan.expert_count);
  std::string text = fmt::format(
      "The store lacks {} of {} experts ({}), and has room for {} of them.\n", plan.missing.size(),
      plan.expert_count, FormatBytes(plan.missing.size() * plan.expert_bytes), plan.fitting);
  text += fmt::format("Saved heat has {} uses of experts, and the traces {}.\n", plan.heat_uses,
                      plan.trace_uses);
  const size_t used = plan.CountUsedMissing();
  if (used == 0) {
    return text +
           "None is of a missing expert, so they would come in order; a --trace can rank them.\n";
  }
  constexpr std::string_view kRow = "{:>8}{:>10}{:>14}\n";
  text += '\n' + fmt::format(kRow, "--fetch", "download", "uses served");
  for (const size_t step : ChooseSteps(plan)) {
    text += fmt::format(kRow, step, FormatBytes(step * plan.expert_bytes),
                        fmt::format("{:.1f}%", 100 * plan.Coverage(step)));
  }
  text += '\n' + fmt::format(kRow, "layer", "expert", "uses");
  for (size_t i = 0; i < std::min(used, kShownExperts); ++i) {
    const install::WarmPlan::Expert& expert = plan.missing[i];
    text += fmt::format(kRow, expert.layer, expert.in_layer, expert.uses);
  }
  return text;
}

std::string FormatAsJson(const install::WarmPlan& plan, size_t fetched) {
  Json ranking = Json::array();
  for (const install::WarmPlan::Expert& expert :
       std::span(plan.missing).first(plan.CountUsedMissing())) {
    ranking.push_back(
        {{"layer", expert.layer}, {"expert", expert.in_layer}, {"uses", expert.uses}});
  }
  const Json json = {{"experts", plan.expert_count},
                     {"expert_bytes", plan.expert_bytes},
                     {"missing", plan.missing.size()},
                     {"fitting", plan.fitting},
                     {"heat_uses", plan.heat_uses},
                     {"trace_uses", plan.trace_uses},
                     {"fetched", fetched},
                     {"coverage", plan.Coverage(fetched)},
                     {"ranking", ranking}};
  return api::Dump(json) + "\n";
}

}  // namespace

int WarmCommand(const WarmArgs& args) {
  store::Store store = store::Store::Open(FindExistingStore(args.model));
  const install::WarmPlan plan = install::PlanWarming(store, args.options);
  if (!args.json) PrintResult(DescribePlan(plan));

  const size_t asked = std::min(args.fetch.value_or(0), plan.missing.size());
  const size_t count = std::min(asked, plan.fitting);
  if (count < asked)
    Notice(fmt::format(
        "there is room for only {}; free some space, or raise any cap with `deltafin setup --cap`",
        count));
  if (count > 0) {
    install::Warm(std::move(store), plan, count,
                  {args.workers.value_or(install::kDefaultConnections), &CatchInterrupt()});
  }
  if (args.json) {
    PrintResult(FormatAsJson(plan, count));
  } else if (count > 0) {
    PrintResult(
        fmt::format("\nFetched {} experts ({}).\n", count, FormatBytes(count * plan.expert_bytes)));
  } else if (!args.fetch && !plan.missing.empty()) {
    PrintResult("\nNothing was fetched; --fetch N gets the first N.\n");
  }
  return 0;
}

}  // namespace deltafin::cli
