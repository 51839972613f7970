#include "compute/devices.h"

#include "support/errors.h"

namespace deltafin {
namespace {

TEST(Devices, EachRegisteredGpuCanBeNamedWithOrWithoutANumber) {
  ASSERT_FALSE(GpuDrivers().empty());
  for (const Driver* driver : GpuDrivers()) {
    const std::string name = driver->name;
    EXPECT_TRUE(Device::Parse(name).is_gpu());
    EXPECT_EQ(Device::Parse(name + ":2").driver, driver);
    EXPECT_EQ(Device::Parse(name + ":2").number, 2);
    for (const char* suffix : {":", ":-1", ":1x", "1"}) {
      EXPECT_TRUE(
          FailsWith(ErrorKind::kUsage, {name + ":N"}, [&] { Device::Parse(name + suffix); }));
    }
  }
}

TEST(Devices, TheCpuCanBeNamedWithATarget) {
  EXPECT_TRUE(Device::Parse("auto").is_auto());
  EXPECT_FALSE(Device::Parse("cpu").is_auto() || Device::Parse("cpu").is_gpu());
  EXPECT_EQ(Device::Parse("cpu:" + CpuTargets().back()).cpu_target, CpuTargets().back());
  EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"'cpu:mmx'"}, [] { Device::Parse("cpu:mmx"); }));
}

}  // namespace
}  // namespace deltafin
