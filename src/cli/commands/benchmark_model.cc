#include <set>

#include "base/console.h"
#include "base/fail.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/files/foreign_weights.h"
#include "cli/files/model_path.h"
#include "cli/files/output_guard.h"
#include "cli/reports/model_report.h"
#include "cli/terminal/output.h"
#include "io/files/output_file.h"

namespace deltafin::cli {
namespace {

// An arm's own flags are not on the command line. Arms may share a timeline.
void CheckArmOutputs(const BenchmarkModelArgs& args,
                     const measure::ModelBenchmarkOptions& options) {
  std::set<std::filesystem::path> timelines;
  std::vector<std::filesystem::path> models;
  if (!args.rig) models.push_back(options.folder);
  for (const measure::BenchmarkArm& arm : options.arms) {
    if (arm.timeline) timelines.insert(*arm.timeline);
    if (arm.engine.cache_dir) RefuseForeignOutput("--cache-dir", *arm.engine.cache_dir);
    if (arm.engine.draft.model) models.push_back(*arm.engine.draft.model);
  }
  std::vector<FileFlag> outputs = {{"--record", args.record}};
  for (const std::filesystem::path& path : timelines) outputs.push_back({"--timeline", path});
  RequireHarmlessOutputs({}, outputs, models);
}

}  // namespace

int BenchmarkModelCommand(const BenchmarkModelArgs& args) {
  if (args.rig && args.model) Fail(ErrorKind::kUsage, "give either --model or --rig, not both");
  if (args.layers && !args.rig) Fail(ErrorKind::kUsage, "--layers is for --rig");
  measure::ModelBenchmarkOptions options = {.folder = args.rig ? *args.rig : FindModel(args.model),
                                            .runs = args.runs};
  if (args.rig) options.rig_layers = args.layers.value_or(measure::kRigLayers);
  for (const std::string& flags : args.arms) options.arms.push_back(ParseArm(flags, args.shared));
  if (options.arms.empty()) options.arms = {args.shared};
  if (const auto parent = args.invocation.parent_socket)
    measure::ServeModelBenchmark(options, *parent);
  CheckArmOutputs(args, options);
  std::optional<io::OutputFile> record_file;
  if (args.record) record_file.emplace(*args.record);

  const measure::ModelReport report = measure::BenchmarkModel(options, args.invocation);
  std::string command = "deltafin";
  for (const std::string& word : args.invocation.arguments) command += ' ' + QuoteForShell(word);
  const std::string record = FormatAsRecord(report, command);
  PrintResult(args.json ? record : FormatAsTables(report));
  if (record_file) {
    record_file->Write(record);
    record_file->Flush();
  }
  if (const std::optional<std::string> disagreement = measure::FindDisagreement(report.arms)) {
    Fail(ErrorKind::kCorrupt, "{}, so these figures do not compare like with like", *disagreement);
  }
  return 0;
}

}  // namespace deltafin::cli
