#include "engine/loading/plan.h"

#include "base/console.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/reports/plan_report.h"
#include "cli/terminal/output.h"

namespace deltafin::cli {
namespace {

constexpr measure::SynthSize kKimiK3 = {.layers = 93, .experts = 896, .vocab = 163840};

}  // namespace

int PlanCommand(const PlanArgs& args) {
  PlanRequest request = args.request;
  request.config_json = measure::SyntheticK3Config(kKimiK3);
  if (const auto model = FindModelIfAny(args.model)) {
    request.engine.model = *model;
  } else if (request.drives.empty()) {
    request.drives = {{FindStore(args.model)}};
  }
  const Plan plan = MakePlan(request);
  for (const std::string& note : plan.notes) Notice(note);
  PrintResult(args.json ? FormatAsJson(request, plan) : FormatAsText(request, plan));
  return 0;
}

}  // namespace deltafin::cli
