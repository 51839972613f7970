#include "engine/plan.h"

#include "base/console.h"
#include "cli/commands.h"
#include "cli/model_path.h"
#include "cli/output.h"
#include "cli/plan_report.h"

namespace deltafin {
namespace {

constexpr SynthSize kKimiK3 = {.layers = 93, .experts = 896, .vocab = 163840};

}  // namespace

int PlanCommand(const PlanArgs& args) {
  PlanRequest request = {.engine = args.engine,
                         .config_json = SyntheticK3Config(kKimiK3),
                         .drives = args.drives,
                         .context = args.context,
                         .prompt_tokens = args.prompt_tokens,
                         .hosts = args.hosts,
                         .network = args.network};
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

}  // namespace deltafin
