#include "measure/kernels/device_benchmark.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/sizes.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "base/system/machine.h"
#include "measure/kernels/operation_workload.h"
#include "measure/synth/synth_values.h"

namespace deltafin::measure {
namespace {

// Each region of weights is several times as large as any GPU's caches.
constexpr RegionSizes kFullRegions = {768 * kMiB, 768 * kMiB, 64 * kMiB, 256 * kMiB, 256 * kMiB};
constexpr size_t kFullWorkingSet = kFullRegions.bf16 + kFullRegions.codes + kFullRegions.scales +
                                   kFullRegions.inputs + kFullRegions.outputs;
// Ample, but a GPU that works in RAM does not claim all of it from other processes.
constexpr size_t kRamBudgetBytes = 6 * kGiB;
constexpr size_t kMostRegionDivisor = 32;
constexpr size_t kMostDivisor = 128;
constexpr size_t kManyRows = 512;

// An operation at a size that `divisor`, a power of two, has reduced. At 1 it has K3's.
struct Sized {
  Operation operation;
  std::string shape;
  size_t rows = 0;
};
struct Case {
  std::string operation, weights;
  std::function<Sized(size_t divisor)> make;
};

size_t Reduce(size_t count, size_t divisor, size_t step) {
  return std::max(RoundDown(count / divisor, step), step);
}

// Many rows stay more than a few, so that they take the same kernels.
size_t ReduceRows(size_t rows, size_t divisor) {
  return rows < kManyRows ? rows : Reduce(rows, divisor, 16);
}

// The costliest come last, where they get the time that the others have left.
std::vector<Case> ListCases(OperationWorkload& workload) {
  std::vector<Case> cases;
  const auto add = [&](const char* operation, const char* weights,
                       std::initializer_list<size_t> row_counts, const auto& make) {
    for (const size_t rows : row_counts) {
      cases.push_back({operation, weights,
                       [=](size_t divisor) { return make(divisor, ReduceRows(rows, divisor)); }});
    }
  };
  for (const auto& named : {std::pair("bf16", Encoding::kBf16),
                            {"packed", Encoding::kPacked},
                            {"int8", Encoding::kInt8}}) {
    add("matmul", named.first, {1, 8, kManyRows}, [&workload, named](size_t divisor, size_t rows) {
      const MatrixShape shape = {named.second, Reduce(kK3Kda.width(), divisor, kWidthStep),
                                 kK3Hidden};
      return Sized{workload.MatMul(shape, rows, kOrdinaryEscapes),
                   fmt::format("{} x {}", shape.rows, shape.cols), rows};
    });
  }
  add("kda", "", {1, kManyRows}, [&workload](size_t divisor, size_t rows) {
    KdaShape shape = kK3Kda;
    shape.heads = Reduce(shape.heads, divisor, 1);
    return Sized{workload.RunKda(shape, rows), Counted(shape.heads, "head"), rows};
  });
  add("attention", "", {1, kManyRows}, [&workload](size_t divisor, size_t rows) {
    MlaShape shape = kK3Mla;
    shape.heads = Reduce(shape.heads, divisor, 1);
    const size_t positions = Reduce(rows == 1 ? 4096 : kManyRows, divisor, kCacheBlockPositions);
    return Sized{workload.Attend(shape, rows, positions),
                 fmt::format("{}, {} positions", Counted(shape.heads, "head"), positions), rows};
  });
  const auto describe_experts = [](size_t experts, size_t hidden) {
    return fmt::format("{} of {} x {}", experts, hidden, kK3ExpertWidth);
  };
  add("decoding", "", {0}, [=, &workload](size_t divisor, size_t /*rows*/) {
    const size_t experts = Reduce(kK3TopK / 2, divisor, 1);
    const size_t hidden = Reduce(kK3ExpertHidden, divisor, kWidthStep);
    return Sized{workload.DecodeExperts(experts, hidden), describe_experts(experts, hidden)};
  });
  for (const size_t row_count : {size_t{1}, size_t{8}, kManyRows}) {
    for (const bool is_coded : {false, true}) {
      add("experts", is_coded ? "coded" : "mxfp4", {row_count},
          [=, &workload](size_t divisor, size_t rows) {
            const size_t experts = Reduce(kK3TopK, divisor, 1);
            const size_t hidden = Reduce(kK3ExpertHidden, divisor, kWidthStep);
            return Sized{workload.RunExperts(experts, hidden, rows, is_coded),
                         describe_experts(experts, hidden), rows};
          });
    }
  }
  return cases;
}

Sized MakeCopy(Backend& backend, OperationWorkload& workload, size_t divisor) {
  constexpr size_t kWidth = 8192;
  const size_t bytes = kFullRegions.outputs / divisor;
  const size_t rows = bytes / sizeof(float) / kWidth;
  return {{[&backend, &workload, rows] {
             backend.Copy(workload.bf16().NextRows(rows, kWidth),
                          workload.outputs().NextRows(rows, kWidth));
           },
           2 * bytes}};
}

// Grows the operation for as long as timing it would take at most `seconds`, and times it.
OperationSpeed TimeLargest(OperationWorkload& workload, const Case& which, size_t least_divisor,
                           double seconds, double queue_s) {
  // The smaller sizes take about as long as four calls of the largest.
  const double most_call_s = seconds / (OperationWorkload::kLeastCalls + 4);
  const auto work = [](const Operation& of) -> double { return of.bytes + of.multiply_adds; };
  size_t divisor = kMostDivisor;
  Sized sized = which.make(divisor);
  for (; divisor > least_divisor && seconds > 0; divisor /= 2) {
    Sized larger = which.make(divisor / 2);
    const auto is_quick = [&] {
      const double growth = work(larger.operation) / work(sized.operation);
      return growth * workload.TimeQueue(sized.operation.queue, 1) <= most_call_s;
    };
    // A first call may have had to compile its kernel.
    const bool was_quick = is_quick();
    if (!was_quick && !is_quick()) break;
    sized = std::move(larger);
  }
  const double call_s = workload.Time(sized.operation.queue, std::clamp(most_call_s, 0.0, queue_s));
  return {.operation = which.operation,
          .weights = which.weights,
          .shape = sized.shape,
          .rows = sized.rows,
          .is_reduced = divisor > 1,
          .seconds = call_s,
          .gb_s = sized.operation.bytes / call_s / 1e9,
          .gmac_s = sized.operation.multiply_adds / call_s / 1e9};
}

double TimeRoundTrip(Backend& backend, OperationWorkload& workload) {
  const Rows row = workload.outputs().NextRows(1, kWidthStep);
  std::array<double, 101> seconds;
  for (double& each : seconds) each = workload.TimeQueue([&] { backend.Zero(row); }, 1);
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

size_t ChooseRegionDivisor(const Backend& backend, size_t most_bytes) {
  size_t room = std::min(most_bytes, backend.pool().spare_bytes() / 4 * 3);
  // An integrated GPU may take its own pool out of RAM.
  room = std::min(room, AvailableMemoryBytes() / 4 * 3);
  size_t divisor = 1;
  while (divisor < kMostRegionDivisor && kFullWorkingSet / divisor > room) divisor *= 2;
  return divisor;
}

std::string NameOfKernel(const std::string& operation, const std::string& weights) {
  return weights.empty() ? operation : fmt::format("{} {}", weights, operation);
}

// Three digits or more, without an exponent.
std::string FormatFigure(double value) {
  const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace

DeviceSpeeds BenchmarkDevice(Backend& backend, const DeviceBenchmarkOptions& options) {
  const Stopwatch clock;
  const size_t least = ChooseRegionDivisor(backend, options.most_bytes);
  DeviceSpeeds speeds = {backend.Describe(), kFullWorkingSet / least};
  const auto announce = [&](double share_done, const std::string& next) {
    if (options.progress) options.progress(speeds, share_done, next);
  };
  announce(0, "filling the working set");
  OperationWorkload workload(
      backend, {kFullRegions.bf16 / least, kFullRegions.codes / least, kFullRegions.scales / least,
                kFullRegions.inputs / least, kFullRegions.outputs / least});
  const std::vector<Case> cases = ListCases(workload);
  const auto time_largest = [&](const Case& which, size_t cases_left) {
    return TimeLargest(workload, which, least, (options.seconds - clock.seconds()) / cases_left,
                       options.queue_s);
  };
  announce(0, "timing the round trip");
  speeds.round_trip_s = TimeRoundTrip(backend, workload);
  announce(0, "timing the copy");
  const auto copy = [&](size_t divisor) { return MakeCopy(backend, workload, divisor); };
  speeds.copy_gb_s = time_largest({.make = copy}, cases.size() + 1).gb_s;
  for (size_t i = 0; i < cases.size(); ++i) {
    announce(1.0 * i / cases.size(),
             "timing " + NameOfKernel(cases[i].operation, cases[i].weights));
    speeds.kernels.push_back(time_largest(cases[i], cases.size() - i));
  }
  return speeds;
}

DeviceSpeeds BenchmarkDevice(const Device& device, const DeviceBenchmarkOptions& options) {
  return BenchmarkDevice(*MakeBackend(device, {.threads = UsableCores(),
                                               .memory = std::make_shared<Memory>(kRamBudgetBytes),
                                               .widest_row = kK3WidestRow}),
                         options);
}

std::string FormatAsTable(const DeviceSpeeds& speeds) {
  std::string text = fmt::format("{}, synthetic weights in {}\n", speeds.device,
                                 FormatBytes(speeds.working_set_bytes));
  if (speeds.copy_gb_s == 0) return text;
  text += fmt::format(
      "a copy reads and writes {} GB/s; a submit and wait takes {} us\n\n"
      "kernel         shape                      rows        us    GB/s  of copy   GMAC/s\n",
      FormatFigure(speeds.copy_gb_s), FormatFigure(1e6 * speeds.round_trip_s));
  for (const OperationSpeed& kernel : speeds.kernels) {
    text += fmt::format("{:<15}{:<26}{:>5}{:>10}{:>8}{:>8.0f}%{:>9}{}\n",
                        NameOfKernel(kernel.operation, kernel.weights), kernel.shape, kernel.rows,
                        FormatFigure(1e6 * kernel.seconds), FormatFigure(kernel.gb_s),
                        100 * kernel.gb_s / speeds.copy_gb_s, FormatFigure(kernel.gmac_s),
                        kernel.is_reduced ? " *" : "");
  }
  if (std::ranges::any_of(speeds.kernels, &OperationSpeed::is_reduced))
    text += "* Smaller than K3's, for lack of time or memory.\n";
  return text;
}

}  // namespace deltafin::measure
