#include "measure/kernels/device_benchmark.h"

#include <gmock/gmock.h>

#include <map>

#include "compute/emulated/emulated_device.h"
#include "measure/kernels/operation_workload.h"

namespace deltafin::measure {
namespace {

// The emulated card aborts on a pointer outside its memory, and on weights that are not aligned.
DeviceSpeeds OnACard(const DeviceBenchmarkOptions& options) {
  const std::unique_ptr<Backend> backend =
      EmulatedBackend(EmulatedMemory::kOwn)
          .make({.vram_bytes = size_t{1} << 30, .widest_row = kK3WidestRow});
  return BenchmarkDevice(*backend, options);
}

TEST(DeviceBenchmark, TimesTheSmallestOfEachOperationWithNoTimeAndNoMemory) {
  const DeviceSpeeds speeds = OnACard({.seconds = 0, .most_bytes = 0});
  EXPECT_GT(speeds.copy_gb_s, 0);
  EXPECT_GT(speeds.round_trip_s, 0);
  const std::map<std::string, double> bits = {
      {"mxfp4", 4.25}, {"coded", 3.67}, {"bf16", 16}, {"packed", 12.02}, {"int8", 8}};
  std::map<std::string, std::vector<size_t>> rows;
  for (const OperationSpeed& kernel : speeds.kernels) {
    EXPECT_TRUE(kernel.is_reduced);
    EXPECT_GT(kernel.gb_s, 0);
    rows[kernel.weights.empty() ? kernel.operation : kernel.weights].push_back(kernel.rows);
    if (kernel.weights.empty()) continue;
    EXPECT_NEAR(8 * kernel.gb_s / (kernel.gmac_s / kernel.rows), bits.at(kernel.weights), 0.02);
  }
  for (const auto& [name, width] : bits) EXPECT_THAT(rows[name], testing::ElementsAre(1, 8, 16));
  for (const char* name : {"kda", "attention"})
    EXPECT_THAT(rows[name], testing::ElementsAre(1, 16));
  EXPECT_THAT(rows["decoding"], testing::ElementsAre(0));
  EXPECT_THAT(FormatAsTable(speeds), testing::HasSubstr("* Smaller than K3's"));
}

TEST(DeviceBenchmark, GrowsEachOperationAsFarAsItsMemoryAllows) {
  const DeviceSpeeds speeds = OnACard({.seconds = 1e6, .queue_s = 0, .most_bytes = 140'000'000});
  EXPECT_EQ(speeds.working_set_bytes, 138'412'032);
  EXPECT_EQ(speeds.kernels.front().shape, "768 x 7168");
  EXPECT_EQ(speeds.kernels.back().shape, "1 of 192 x 3584");
  EXPECT_EQ(speeds.kernels.back().rows, 32);
}

}  // namespace
}  // namespace deltafin::measure
