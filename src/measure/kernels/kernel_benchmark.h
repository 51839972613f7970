#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace deltafin::measure {

// A matrix product to time: Deltafin's, or another engine's.
struct TimedKernel {
  std::string name;
  size_t stored_bytes = 0;
  size_t weight_count = 0;
  std::function<void(size_t rows)> sweep;  // Multiplies that many rows by every weight.
};

struct KernelBenchmarkOptions {
  size_t threads = 1;
  std::string cpu_target;  // One of CpuTargets(), or empty for the best.
  std::vector<size_t> row_counts = {1, 8, 64};
  std::vector<TimedKernel> peers;  // Other engines' kernels, timed after Deltafin's.
  // Rounds of all measurements are repeated for about this long. There is always one.
  double seconds = 12;
  std::function<void(double share_done)> progress;  // Optional.
};

struct KernelSpeed {
  std::string weights;  // "mxfp4", "coded", "bf16", "packed", "int8", or a peer's name
  size_t rows = 0;
  double gb_s = 0;  // Of the weights as stored, side data included.
  double gmac_s = 0;
};

// Each figure is the best of its samples, which are taken in turn with those of the others.
struct KernelReport {
  std::string device;
  double memory_gb_s = 0;  // With the machine's widest vectors, whatever the target.
  double peak_gmac_s = 0;  // F32 multiply-adds on the target.
  // Of coded experts, to plain ones in memory. Only the coded bytes count.
  double decoding_gb_s = 0;
  double decoding_gb_s_per_core = 0;
  std::vector<KernelSpeed> kernels;
};

// Times the CPU back end on synthetic weights of K3's shapes, which take 2.4 GB. Throws kUsage for
// an unknown target or a row count out of range, and kOutOfMemory.
KernelReport BenchmarkKernels(const KernelBenchmarkOptions& options);

std::string FormatAsTable(const KernelReport& report);

}  // namespace deltafin::measure
