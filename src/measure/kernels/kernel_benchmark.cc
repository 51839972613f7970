#include "measure/kernels/kernel_benchmark.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "base/system/machine.h"
#include "compute/ceilings.h"
#include "compute/devices.h"
#include "measure/kernels/kernel_benchmark_workload.h"

namespace deltafin::measure {
namespace {

constexpr double kGiga = 1e9;
constexpr size_t kMostRows = 4096;
constexpr size_t kBudgetBytes = 4 * kGiB;  // Enough for kMostRows.

// Quick sweeps are repeated for this long in each round.
constexpr double kLeastSampleSeconds = 0.1;

constexpr std::pair<Encoding, const char*> kEncodings[] = {{Encoding::kMxfp4, "mxfp4"},
                                                           {Encoding::kBf16, "bf16"},
                                                           {Encoding::kPacked, "packed"},
                                                           {Encoding::kInt8, "int8"}};

size_t MostRows(const std::vector<size_t>& row_counts) {
  size_t most = 1;
  for (const size_t rows : row_counts) {
    if (rows == 0 || rows > kMostRows) {
      Fail(ErrorKind::kUsage, "cannot time kernels on {} rows; choose from 1 to {}", rows,
           kMostRows);
    }
    most = std::max(most, rows);
  }
  return most;
}

// Raises `best` to what this sample reaches.
void SampleKernel(const TimedKernel& kernel, KernelSpeed& best) {
  for (const Stopwatch sample; sample.seconds() < kLeastSampleSeconds;) {
    const Stopwatch sweep;
    kernel.sweep(best.rows);
    const double rate = 1 / (sweep.seconds() * kGiga);
    best.gb_s = std::max(best.gb_s, rate * kernel.stored_bytes);
    best.gmac_s = std::max(best.gmac_s, rate * kernel.weight_count * best.rows);
  }
}

double SampleDecoding(KernelWorkload& workload) {
  KernelSpeed best;
  SampleKernel({.stored_bytes = workload.coded_bytes(),
                .sweep = [&](size_t /*rows*/) { workload.DecodeExperts(); }},
               best);
  return best.gb_s;
}

}  // namespace

KernelReport BenchmarkKernels(const KernelBenchmarkOptions& options) {
  const std::string target = options.cpu_target.empty() ? CpuTargets().front() : options.cpu_target;
  if (target == kScalarTarget) {
    Fail(ErrorKind::kUsage,
         "cpu:scalar is the plain reference, and has no kernels to time; they need AVX2 or NEON");
  }
  const std::unique_ptr<Backend> backend =
      MakeBackend(Device::Cpu(target), {.threads = options.threads,
                                        .memory = std::make_shared<Memory>(kBudgetBytes),
                                        .widest_row = KernelWorkload::kWidestRow});
  KernelWorkload workload(*backend, MostRows(options.row_counts));
  ThreadPool pool(options.threads);

  KernelReport report = {.device = backend->Describe()};
  std::vector<TimedKernel> kernels;
  for (const auto& [encoding, name] : kEncodings) {
    kernels.push_back({name, workload.stored_bytes(encoding), workload.weight_count(encoding),
                       std::bind_front(&KernelWorkload::Sweep, &workload, encoding)});
    if (encoding != Encoding::kMxfp4) continue;
    kernels.push_back({"coded", workload.coded_bytes(), workload.weight_count(encoding),
                       std::bind_front(&KernelWorkload::SweepCodedExperts, &workload)});
  }
  kernels.insert(kernels.end(), options.peers.begin(), options.peers.end());
  for (const TimedKernel& kernel : kernels) {
    for (const size_t rows : options.row_counts) report.kernels.push_back({kernel.name, rows});
  }

  const Stopwatch elapsed;
  size_t samples = 0;
  do {
    report.decoding_gb_s = std::max(report.decoding_gb_s, SampleDecoding(workload));
    for (size_t i = 0; i < report.kernels.size(); ++i) {
      // The ceilings are sampled beside the kernels, so that all meet the same noise.
      if (i % options.row_counts.size() == 0) {
        report.memory_gb_s =
            std::max(report.memory_gb_s, MeasureReadSpeed(pool, workload.spine_memory()) / kGiga);
      }
      report.peak_gmac_s =
          std::max(report.peak_gmac_s, MeasureMultiplyAddSpeed(pool, target) / kGiga);
      SampleKernel(kernels[i / options.row_counts.size()], report.kernels[i]);
      if (!options.progress) continue;
      // On a slow machine the first round outlasts the time.
      const double share_of_rounds = static_cast<double>(++samples) / report.kernels.size();
      options.progress(std::min({1.0, share_of_rounds, elapsed.seconds() / options.seconds}));
    }
  } while (elapsed.seconds() < options.seconds);
  report.decoding_gb_s_per_core = report.decoding_gb_s / std::min(options.threads, UsableCores());
  return report;
}

std::string FormatAsTable(const KernelReport& report) {
  std::string text = fmt::format(
      "{}, synthetic weights\nmemory speed {:.1f} GB/s, multiply-add peak {:.0f} GMAC/s\n"
      "decoding experts {:.1f} coded GB/s, or {:.2f} a core\n\n"
      "weights        rows    GB/s  of memory   GMAC/s  of peak\n",
      report.device, report.memory_gb_s, report.peak_gmac_s, report.decoding_gb_s,
      report.decoding_gb_s_per_core);
  for (const KernelSpeed& kernel : report.kernels) {
    text += fmt::format("{:<14}{:>5}{:>8.1f}{:>10.0f}%{:>9.1f}{:>8.0f}%\n", kernel.weights,
                        kernel.rows, kernel.gb_s, 100 * kernel.gb_s / report.memory_gb_s,
                        kernel.gmac_s, 100 * kernel.gmac_s / report.peak_gmac_s);
  }
  return text;
}

}  // namespace deltafin::measure
