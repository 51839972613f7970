#include "measure/kernels/kernel_benchmark.h"

#include <gtest/gtest.h>

#include <map>

#include "support/errors.h"

namespace deltafin::measure {
namespace {

TEST(KernelBenchmark, CountsTheStoredBytesOfEachEncoding) {
  const KernelReport report = BenchmarkKernels({.threads = 2, .row_counts = {2}, .seconds = 0});
  EXPECT_GT(report.memory_gb_s, 0);
  EXPECT_GT(report.peak_gmac_s, 0);
  EXPECT_GT(report.decoding_gb_s_per_core, 0);
  EXPECT_LE(report.decoding_gb_s_per_core, report.decoding_gb_s);
  const std::map<std::string, double> bits = {
      {"mxfp4", 4.25}, {"coded", 3.67}, {"bf16", 16}, {"packed", 12.04}, {"int8", 8}};
  ASSERT_EQ(report.kernels.size(), bits.size());
  for (const KernelSpeed& kernel : report.kernels) {
    EXPECT_NEAR(8 * kernel.gb_s / (kernel.gmac_s / 2), bits.at(kernel.weights), 0.02);
  }
}

TEST(KernelBenchmark, RefusesARowCountOutOfRange) {
  EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"0 rows", "from 1 to"},
                        [] { BenchmarkKernels({.row_counts = {0}}); }));
}

TEST(KernelBenchmark, RefusesTheReference) {
  EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"cpu:scalar", "no kernels"},
                        [] { BenchmarkKernels({.cpu_target = "scalar"}); }));
}

}  // namespace
}  // namespace deltafin::measure
