#include <future>

#include "compute/gpu/metal/stand_in/posed_mac.h"
#include "compute/gpu/self_test.h"
#include "support/errors.h"

namespace deltafin::metal {
namespace {

using stand_in::PoseAs;
using testing::HasSubstr;
using testing::Optional;

class MetalFaults : public PosedMac {
 protected:
  static std::unique_ptr<Backend> MakeMetal(const BackendOptions& options = {.widest_row = 32}) {
    return gpu::MakeBackend(Open(options.memory), options);
  }

  static std::optional<std::string> SelfTest() {
    return gpu::FindDifference(*MakeMetal(gpu::SelfTestOptions()),
                               *MakeBackend(Device::Cpu(), gpu::SelfTestOptions()));
  }

  // Of many kernels, only one meets the fault, and those after it succeed.
  static void ExpectNoResultAfter(const std::string& fault, std::string_view phrase) {
    const auto backend = MakeMetal();
    const Buffer x = backend->pool().Allocate(32 * sizeof(float), "a row");
    std::vector<float> values(32);
    PoseAs(fault);
    const auto run = [&] {
      for (size_t kernel = 0; kernel < 100; ++kernel) backend->Zero(AllOf(x));
      backend->Read(AllOf(x), values);
    };
    EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"Stand-in failed", phrase}, run)) << fault;
    PoseAs("");
    EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {phrase}, run)) << fault;
  }
};

TEST_F(MetalFaults, AnUnsuitableMacIsExplained) {
  EXPECT_EQ(ListAdapters().front().shortcoming, std::nullopt);
  PoseAs("intel");
  EXPECT_THAT(ListAdapters().front().shortcoming, Optional(HasSubstr("M1 or")));
  PoseAs("macos-14");
  EXPECT_THAT(ListAdapters().front().shortcoming, Optional(HasSubstr("macOS 15")));
  PoseAs("unlisted");
  EXPECT_EQ(ListAdapters().size(), 1);
  PoseAs("no-gpu");
  EXPECT_TRUE(ListAdapters().empty());
}

TEST_F(MetalFaults, AFailedCompileNamesTheKernelAndQuotesTheCompiler) {
  for (const std::string name : {"Primitives", "TiledProduct"}) {
    PoseAs("rejects-" + name);
    EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {name, "program_source:1:1: error"}, Compile));
  }
}

TEST_F(MetalFaults, AKernelThatAllowsTooFewThreadsIsRefused) {
  PoseAs("crowded-KdaRecurrence");
  EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"KdaRecurrence", "64 threads"}, Compile));
}

TEST_F(MetalFaults, OtherRoundingIsRefused) {
  PoseAs("skips-Primitives");
  EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"does not round as the CPU"}, Compile));
}

TEST_F(MetalFaults, AGpuThatKeepsSubnormalsGetsKernelsThatFlushThem) {
  EXPECT_EQ(Compile()->build(), Build::kPlain);
  PoseAs("keeps-subnormals");
  EXPECT_EQ(Compile()->build(), Build::kFlushing);
  EXPECT_EQ(SelfTest(), std::nullopt);
}

TEST_F(MetalFaults, AWrongKernelFailsTheSelfTest) {
  PoseAs("skips-Rope");
  EXPECT_THAT(SelfTest(), Optional(HasSubstr("RoPE")));
}

TEST_F(MetalFaults, AKilledCommandBufferIsAnErrorThoughLaterOnesSignal) {
  for (const char* fault : {"kills=1", "kills=50", "kills=101"})
    ExpectNoResultAfter(fault, "Impacting Interactivity");
}

TEST_F(MetalFaults, ASignalDoesNotPassForSuccess) {
  for (const char* fault : {"faults=50", "faults=101"})
    ExpectNoResultAfter(fault, "Impacting Interactivity");
}

TEST_F(MetalFaults, AHangEndsInAnError) { ExpectNoResultAfter("hangs=50", "hung"); }

TEST_F(MetalFaults, EveryWaiterLearnsOfAFailure) {
  const auto backend = MakeMetal();
  const Buffer x = backend->pool().Allocate(32 * sizeof(float), "a row");
  PoseAs("faults=1");
  backend->Zero(AllOf(x));
  const std::shared_ptr<Fence> fence = backend->Submit();
  std::vector<std::future<void>> waiters(4);
  for (auto& waiter : waiters) waiter = std::async(std::launch::async, [&] { fence->Wait(); });
  for (auto& waiter : waiters)
    EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"Stand-in failed"}, [&] { waiter.get(); }));
}

TEST_F(MetalFaults, BuffersAndFencesMayOutliveTheBackEnd) {
  const BackendOptions options = {.widest_row = 32};
  auto backend = MakeMetal(options);
  const Buffer x = backend->pool().Allocate(32 * sizeof(float), "a row");
  x.floats()[0] = 1;
  backend->Zero(AllOf(x));
  const std::shared_ptr<Fence> fence = backend->Submit();
  backend.reset();
  fence->Wait();
  EXPECT_EQ(x.floats()[0], 0);
}

}  // namespace
}  // namespace deltafin::metal
