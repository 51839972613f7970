#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/fail.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "measure/kernel_benchmark.h"

namespace deltafin {
namespace {

std::string FormatAsJson(const KernelReport& report) {
  nlohmann::ordered_json json = {{"device", report.device},
                                 {"memory_gb_s", report.memory_gb_s},
                                 {"peak_gmac_s", report.peak_gmac_s}};
  for (const KernelSpeed& kernel : report.kernels) {
    json["kernels"].push_back({{"weights", kernel.weights},
                               {"rows", kernel.rows},
                               {"gb_s", kernel.gb_s},
                               {"gmac_s", kernel.gmac_s}});
  }
  return json.dump() + "\n";
}

KernelReport Measure(const BenchmarkKernelsArgs& args) {
  Progress progress("Timing the kernels");
  return BenchmarkKernels(
      {.threads = args.threads.value_or(UsableCores()),
       .cpu_target = args.device.cpu_target,
       .progress = [&](double share) { progress.Update(share, "synthetic weights"); }});
}

}  // namespace

int BenchmarkKernelsCommand(const BenchmarkKernelsArgs& args) {
  if (args.device.kind == Device::Kind::kCuda) {
    Fail(ErrorKind::kUsage, "this command times the CPU's kernels; leave out --device cuda");
  }
  const KernelReport report = Measure(args);
  PrintResult(args.json ? FormatAsJson(report) : FormatAsTable(report));
  return 0;
}

}  // namespace deltafin
