#include "base/console.h"
#include "base/system/machine.h"
#include "cli/commands/commands.h"
#include "cli/reports/kernel_report.h"
#include "cli/terminal/output.h"

namespace deltafin::cli {
namespace {

measure::KernelReport MeasureCpuKernels(const BenchmarkKernelsArgs& args) {
  Progress progress("Timing the kernels");
  measure::KernelBenchmarkOptions options = {
      .threads = args.threads.value_or(UsableCores()),
      .cpu_target = args.device.cpu_target,
      .progress = [&](double share) { progress.Update(share, "synthetic weights"); }};
  if (args.seconds) options.seconds = *args.seconds;
  return measure::BenchmarkKernels(options);
}

measure::DeviceSpeeds MeasureGpuKernels(const BenchmarkKernelsArgs& args) {
  Progress progress("Timing the kernels");
  measure::DeviceBenchmarkOptions options = {
      .progress = [&](const measure::DeviceSpeeds& /*so_far*/, double share,
                      const std::string& next) { progress.Update(share, next); }};
  if (args.seconds) options.seconds = *args.seconds;
  return measure::BenchmarkDevice(args.device, options);
}

}  // namespace

int BenchmarkKernelsCommand(const BenchmarkKernelsArgs& args) {
  const auto format = [&](const auto& report) {
    return args.json ? api::Dump(ToJson(report)) + "\n" : measure::FormatAsTable(report);
  };
  PrintResult(args.device.is_gpu() ? format(MeasureGpuKernels(args))
                                   : format(MeasureCpuKernels(args)));
  return 0;
}

}  // namespace deltafin::cli
