#include "compute/gpu/metal/shaders/shaders.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <vector>

#include "base/sizes.h"
#include "compute/gpu/metal/shaders/threadgroups.h"
#include "compute/gpu/metal/source.h"
#include "support/errors.h"

namespace deltafin::metal {
namespace {

using gpu::kThreads;

// One region of floats.
class Shaders : public testing::Test, public DeviceMemory {
 protected:
  static constexpr uint64_t kStart = uint64_t{1} << 40;
  static constexpr size_t kOperands = 4 * kThreads;

  Region Find(uint64_t address) const override {
    return address - kStart < region.bytes ? region : Region();
  }

  void RunPrimitives(Build build, bool keeps_subnormals,
                     gpu::PrimitivesArguments arguments = {kStart, kStart + 4 * kOperands}) {
    FindShader(SourceOf(gpu::Kernel::kPrimitives, build))
        ->run({}, std::as_bytes(std::span(&arguments, 1)), *this, keeps_subnormals);
  }

  void RunThreads(const gpu::Grid& grid, const ThreadFunction& function) {
    RunThreadgroups(grid, function, std::as_writable_bytes(std::span(shared)), *this, false);
  }

  std::vector<float> values = std::vector<float>(kOperands + gpu::kPrimitiveResults * kThreads);
  Region region = {kStart, 4 * values.size(), reinterpret_cast<std::byte*>(values.data())};
  std::array<float, kThreads> shared = {};
};

TEST_F(Shaders, EachSourceHasOneThatFitsApplesLimits) {
  for (size_t index = 0; index < gpu::kKernels.size(); ++index) {
    SCOPED_TRACE(gpu::kKernels.at(index).name);
    const auto kernel = static_cast<gpu::Kernel>(index);
    for (const Build build : {Build::kPlain, Build::kFlushing}) {
      const Shader* const shader = FindShader(SourceOf(kernel, build));
      ASSERT_NE(shader, nullptr);
      EXPECT_EQ(shader->kernel, kernel);
      EXPECT_LE(shader->argument_bytes, gpu::kMostArgumentBytes);
      EXPECT_LE(shader->threadgroup_bytes, 32 * kKiB);
    }
  }
  EXPECT_EQ(FindShader(SourceOf(gpu::Kernel::kKdaRecurrence, Build::kPlain))->threadgroup_bytes,
            2 * kThreads * sizeof(float));
  EXPECT_EQ(FindShader(SourceOf(gpu::Kernel::kMap, Build::kPlain) + " "), nullptr);
}

// C++ cannot show the need for it.
TEST_F(Shaders, EachSourceForbidsContractionBeforeItsFirstFunction) {
  for (size_t index = 0; index < gpu::kKernels.size(); ++index) {
    const std::string source = SourceOf(static_cast<gpu::Kernel>(index), Build::kPlain);
    EXPECT_LT(source.find("\n#pragma METAL fp contract(off)\n"), source.find('{'));
  }
}

TEST_F(Shaders, OnlyThePlainBuildOnAGpuThatKeepsSubnormalsGivesOne) {
  values[0] = -0x1p-100F;
  values[2] = 0x1p-30F;
  for (const Build build : {Build::kPlain, Build::kFlushing}) {
    for (const bool keeps : {false, true}) {
      RunPrimitives(build, keeps);
      const float product = keeps && build == Build::kPlain ? -0x1p-130F : -0.0F;
      EXPECT_EQ(std::bit_cast<uint32_t>(values[kOperands + 4]), std::bit_cast<uint32_t>(product));
    }
  }
}

TEST_F(Shaders, RefuseBadAccesses) {
  const auto fails = [&](std::string_view phrase, gpu::PrimitivesArguments arguments) {
    return FailsWith(ErrorKind::kDevice, {phrase},
                     [&] { RunPrimitives(Build::kPlain, false, arguments); });
  };
  EXPECT_TRUE(fails("at 0xfffffffff0 is outside", {kStart - 16, kStart}));
  EXPECT_TRUE(fails("at 0x10000000008 is misaligned", {kStart, kStart + 8}));
  region.bytes -= 4;
  EXPECT_TRUE(fails("16 bytes at 0x100000017f0 is outside", {kStart, kStart + 4 * kOperands}));
}

TEST_F(Shaders, ThreadsMeetAtBarriersAndFindTheirMemoryPoisoned) {
  size_t right = 0;
  RunThreads({2, 3, 4}, [&](uint32_t thread, const GroupId& group) {
    const bool is_poisoned = std::isnan(shared.at(thread));
    const uint32_t first = ((group[2] * 3 + group[1]) * 2 + group[0]) * kThreads;
    shared.at(thread) = static_cast<float>(first + thread);
    WaitAtBarrier(1);
    const uint32_t other = kThreads - 1 - thread;
    const bool is_in_turn = first == right / kThreads * kThreads;
    if (is_poisoned && is_in_turn && shared.at(other) == static_cast<float>(first + other)) ++right;
  });
  EXPECT_EQ(right, 24 * kThreads);
}

TEST_F(Shaders, AMissingBarrierShowsWhicheverThreadWrites) {
  for (const uint32_t writer : {0U, kThreads - 1}) {
    size_t too_early = 0;
    RunThreads({2}, [&](uint32_t thread, const GroupId& /*group*/) {
      if (thread == writer) shared[0] = 1;
      if (std::isnan(shared[0])) ++too_early;
    });
    EXPECT_EQ(too_early, kThreads - 1);
  }
}

TEST_F(Shaders, RefuseABarrierThatNotAllThreadsReach) {
  const auto fails = [&](const ThreadFunction& function) {
    return FailsWith(ErrorKind::kDevice, {"threads 0 and 7", "barrier"},
                     [&] { RunThreads({}, function); });
  };
  EXPECT_TRUE(fails([](uint32_t thread, const GroupId&) {
    if (thread != 7) WaitAtBarrier(1);
  }));
  EXPECT_TRUE(fails([](uint32_t thread, const GroupId&) {
    if (thread == 7) WaitAtBarrier(1);
  }));
  EXPECT_TRUE(fails([](uint32_t thread, const GroupId&) { WaitAtBarrier(thread == 7 ? 1 : 2); }));
}

}  // namespace
}  // namespace deltafin::metal
