#include "api/json.h"
#include "base/console.h"
#include "base/fail.h"
#include "base/system/machine.h"
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "measure/kernels/kernel_benchmark.h"

namespace deltafin::cli {
namespace {

std::string FormatAsJson(const measure::KernelReport& report) {
  api::Json json = {{"device", report.device},
                    {"memory_gb_s", report.memory_gb_s},
                    {"peak_gmac_s", report.peak_gmac_s}};
  for (const measure::KernelSpeed& kernel : report.kernels) {
    json["kernels"].push_back({{"weights", kernel.weights},
                               {"rows", kernel.rows},
                               {"gb_s", kernel.gb_s},
                               {"gmac_s", kernel.gmac_s}});
  }
  return api::Dump(json) + "\n";
}

measure::KernelReport Measure(const BenchmarkKernelsArgs& args) {
  Progress progress("Timing the kernels");
  return measure::BenchmarkKernels(
      {.threads = args.threads.value_or(UsableCores()),
       .cpu_target = args.device.cpu_target,
       .progress = [&](double share) { progress.Update(share, "synthetic weights"); }});
}

}  // namespace

int BenchmarkKernelsCommand(const BenchmarkKernelsArgs& args) {
  if (args.device.is_gpu()) {
    Fail(ErrorKind::kUsage, "this command times the CPU's kernels; leave out --device {}",
         args.device.driver->name);
  }
  const measure::KernelReport report = Measure(args);
  PrintResult(args.json ? FormatAsJson(report) : measure::FormatAsTable(report));
  return 0;
}

}  // namespace deltafin::cli
