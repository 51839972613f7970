#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "compute/devices.h"
#include "compute/gpu/metal/metal_gpu.h"
#include "compute/gpu/metal/stand_in/stand_in.h"

namespace deltafin::metal {

// Each test starts on the default Mac, and must leave no object behind.
class PosedMac : public testing::Test {
 protected:
  void SetUp() override { stand_in::PoseAs(""); }
  void TearDown() override { EXPECT_EQ(stand_in::CountLiveObjects(), live_before_); }

  static std::shared_ptr<const Pipelines> Compile() {
    return CompileKernels(ListAdapters().front());
  }

  static std::unique_ptr<gpu::Gpu> Open(const std::shared_ptr<Memory>& memory) {
    return OpenGpu(Compile(), {.memory = memory});
  }

 private:
  size_t live_before_ = stand_in::CountLiveObjects();
};

}  // namespace deltafin::metal
