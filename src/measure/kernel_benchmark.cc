#include "measure/kernel_benchmark.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "compute/cpu/cpu_backend.h"
#include "measure/ceilings.h"
#include "measure/kernel_benchmark_workload.h"

namespace deltafin {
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
void SampleKernel(KernelWorkload& workload, Encoding encoding, KernelSpeed& best) {
  for (const Stopwatch sample; sample.seconds() < kLeastSampleSeconds;) {
    const Stopwatch sweep;
    workload.Sweep(encoding, best.rows);
    const double rate = 1 / (sweep.seconds() * kGiga);
    best.gb_s = std::max(best.gb_s, rate * workload.stored_bytes(encoding));
    best.gmac_s = std::max(best.gmac_s, rate * workload.weight_count(encoding) * best.rows);
  }
}

}  // namespace

KernelReport BenchmarkKernels(const KernelBenchmarkOptions& options) {
  const std::string target = options.cpu_target.empty() ? CpuTargets().front() : options.cpu_target;
  const std::unique_ptr<Backend> backend =
      MakeCpuBackend({.threads = options.threads,
                      .ram_bytes = kBudgetBytes,
                      .widest_row = KernelWorkload::kWidestRow},
                     target);
  KernelWorkload workload(*backend, MostRows(options.row_counts));
  ThreadPool pool(options.threads);

  KernelReport report = {.device = backend->Describe()};
  std::vector<Encoding> encodings;
  for (const auto& [encoding, name] : kEncodings) {
    for (const size_t rows : options.row_counts) {
      report.kernels.push_back({name, rows});
      encodings.push_back(encoding);
    }
  }

  const Stopwatch elapsed;
  size_t samples = 0;
  do {
    for (size_t i = 0; i < encodings.size(); ++i) {
      // The ceilings are sampled beside the kernels, so that all meet the same noise.
      if (i % options.row_counts.size() == 0) {
        report.memory_gb_s =
            std::max(report.memory_gb_s, MeasureReadSpeed(pool, workload.spine_memory()) / kGiga);
      }
      report.peak_gmac_s =
          std::max(report.peak_gmac_s, MeasureMultiplyAddSpeed(pool, target) / kGiga);
      SampleKernel(workload, encodings[i], report.kernels[i]);
      if (!options.progress) continue;
      // On a slow machine the first round outlasts the time.
      const double share_of_rounds = static_cast<double>(++samples) / encodings.size();
      options.progress(std::min({1.0, share_of_rounds, elapsed.seconds() / options.seconds}));
    }
  } while (elapsed.seconds() < options.seconds);
  return report;
}

}  // namespace deltafin
