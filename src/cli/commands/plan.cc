#include "engine/loading/plan.h"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "cli/flags/flag_values.h"
#include "cli/reports/plan_report.h"
#include "cli/terminal/output.h"

namespace deltafin::cli {
namespace {

// NAME:GBPS or NAME:GBPS:SIZE.
plan::StatedDrive ParseStatedDrive(const std::string& text) {
  const size_t first = text.find(':');
  if (first == 0 || first == std::string::npos) {
    Fail(ErrorKind::kUsage,
         "with --machine nothing is measured, so write NAME:GBPS[:SIZE], not '{}'", text);
  }
  const size_t second = text.find(':', first + 1);
  plan::StatedDrive drive = {text.substr(0, first),
                             ParseRate(text.substr(first + 1, second - first - 1))};
  if (second == std::string::npos) return drive;
  const std::string size = text.substr(second + 1);
  drive.bytes = ParseBytes(size);
  if (drive.bytes < kMiB)
    Fail(ErrorKind::kUsage, "'{}' is too small for a drive; give its unit, as in 2T", size);
  return drive;
}

template <typename Drive>
std::vector<Drive> ParseDrives(const PlanArgs& args, Drive (*parse)(const std::string&)) {
  std::vector<Drive> drives;
  try {
    std::ranges::transform(args.drives, std::back_inserter(drives), parse);
  } catch (const Error& error) {
    Fail(error.kind(), "--drive: {}", error.what());
  }
  return drives;
}

// Whether `name` means the user's store of K3.1, and there is none yet.
bool MeansFutureK31(const std::optional<std::string>& name) {
  if (name != kK31Name) return false;
  const std::optional<std::filesystem::path> store = LocateModel(name);
  std::error_code ignored;
  return !store || !std::filesystem::exists(*store, ignored);
}

PlanRequest MakePlanRequest(const PlanArgs& args) {
  PlanRequest request = args.request;
  const bool is_future_k31 =
      MeansFutureK31(args.model || args.machine ? args.model : ReadRootVariable());
  request.config_json =
      measure::SyntheticK3Config({.layers = 93,
                                  .experts = 896,
                                  .vocab = 163840,
                                  .family = is_future_k31 ? ModelFamily::kK31 : ModelFamily::kK3});
  request.wants_upgrades = !args.print_machine;
  if (args.machine) {
    request.machine = OpenMachine(*args.machine);
    if (!args.drives.empty()) request.machine->drives = ParseDrives(args, ParseStatedDrive);
    // What is installed here says nothing of another machine.
    if (args.model && !is_future_k31) request.engine.model = FindModel(args.model);
    return request;
  }
  request.drives = ParseDrives(args, ParseDrive);
  if (const auto model = is_future_k31 ? std::nullopt : FindModelIfAny(args.model)) {
    request.engine.model = *model;
  } else if (request.drives.empty()) {
    request.drives = {{FindStore(args.model)}};
  }
  return request;
}

}  // namespace

int PlanCommand(const PlanArgs& args) {
  const PlanRequest request = MakePlanRequest(args);
  if (args.print_machine && request.machine) {
    PrintResult(request.machine->json);
    return 0;
  }
  const Plan plan = MakePlan(request);
  for (const std::string& note : plan.notes) Notice(note);
  if (args.print_machine) {
    PrintResult(FormatMachine(request, plan));
  } else {
    PrintResult(args.json ? FormatAsJson(request, plan) : FormatAsText(request, plan));
  }
  return 0;
}

}  // namespace deltafin::cli
