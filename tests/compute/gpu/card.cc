#include "compute/gpu/card.h"

#include <gmock/gmock.h>

#include <iostream>

namespace deltafin {

int RunGpuTests(int count, char** arguments) {
  constexpr int kSkipped = 77;
  // First, since starting the tests lists their back ends.
  const Driver& driver = *Device::Parse(TestDriverName()).driver;
  if (const auto reason = driver.why_unavailable(0)) {
    std::cerr << "The " << driver.title << " tests did not run: " << *reason << "\n";
    return kSkipped;
  }
  testing::InitGoogleMock(&count, arguments);
  return RUN_ALL_TESTS();
}

}  // namespace deltafin
