#include "base/console.h"
#include "base/fail.h"
#include "cli/commands.h"
#include "cli/model_path.h"
#include "cli/model_report.h"
#include "cli/output.h"
#include "io/output_file.h"

namespace deltafin {

int BenchmarkModelCommand(const BenchmarkModelArgs& args) {
  if (args.rig && args.model) Fail(ErrorKind::kUsage, "give either --model or --rig, not both");
  if (args.layers && !args.rig) Fail(ErrorKind::kUsage, "--layers is for --rig");
  ModelBenchmarkOptions options = {
      .folder = args.rig ? *args.rig : FindModel(args.model), .runs = args.runs, .on_news = Notice};
  if (args.rig) options.rig_layers = args.layers.value_or(kRigLayers);
  for (const std::string& flags : args.arms) options.arms.push_back(ParseArm(flags, args.shared));
  if (options.arms.empty()) options.arms = {args.shared};
  std::optional<OutputFile> record_file;
  if (args.record) record_file.emplace(*args.record);

  const ModelReport report = BenchmarkModel(options);
  const std::string record = FormatAsRecord(report, args.command);
  PrintResult(args.json ? record : FormatAsTables(report));
  if (record_file) {
    record_file->Write(record);
    record_file->Flush();
  }
  if (const std::optional<std::string> disagreement = FindDisagreement(report.arms)) {
    Fail(ErrorKind::kCorrupt, "{}, so these figures do not compare like with like", *disagreement);
  }
  return 0;
}

}  // namespace deltafin
