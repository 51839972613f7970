// The stand-in must object to each way of misusing Metal, or passing through it would prove little.

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "compute/gpu/metal/pages.h"
#include "compute/gpu/metal/stand_in/posed_mac.h"

namespace deltafin::metal {
namespace {

using namespace mtl;  // NOLINT(google-build-using-namespace)
using mtl::Buffer;
using mtl::Device;

// The steps of a host that copies one value within a page. A test leaves one out, or spoils it.
struct Script {
  Buffer* Wrap(std::span<std::byte> memory) const {
    return Send(device, kNewBufferNoCopy, memory.data(), memory.size(),
                kResourceHazardTrackingModeUntracked, nullptr);
  }

  void MakeResident(Buffer* added) const {
    Send(set, kAddAllocation, added);
    Send(set, kCommitSet);
    Send(queue, kAddResidencySet, set);
  }

  void Begin() {
    commands = Send(queue, kCommandBuffer);
    encoder = Send(commands, kComputeEncoder, kDispatchTypeConcurrent);
    Send(encoder, kSetPipeline, kernels->Get(gpu::Kernel::kMap));
  }

  void Copy(size_t to = 4, size_t threads = gpu::kThreads) const {
    const uint64_t address = Send(buffer, kGpuAddress);
    const gpu::MapArguments copy = {
        .x = {address}, .result = {address + to}, .tokens = 1, .width = 1};
    Send(encoder, kSetBytes, &copy, sizeof copy, 0);
    Send(encoder, kDispatchGroups, {1, 1, 1}, {threads, 1, 1});
  }

  void Finish() const {
    Send(encoder, kEndEncoding);
    Send(commands, kCommit);
    Send(commands, kWaitUntilCompleted);
  }

  void Run(size_t to = 4) {
    Begin();
    Copy(to);
    Finish();
  }

  AutoreleasePool pool;
  std::shared_ptr<const Pipelines> kernels = CompileKernels(ListAdapters().front());
  Device* device = kernels->adapter().device;
  Owned<CommandQueue> queue = Adopt(Send(device, kNewCommandQueue));
  Owned<ResidencySet> set =
      Adopt(Send(device, kNewResidencySet, New<ResidencySetDescriptor>(), nullptr));
  std::span<std::byte> pages = MapPages(kPageBytes);
  Owned<Buffer> buffer = Adopt(Wrap(pages));
  CommandBuffer* commands = nullptr;
  ComputeCommandEncoder* encoder = nullptr;
};

using MetalRules = PosedMac;

template <typename Steps>
void ExpectBreach(const std::string& rule, const Steps& steps) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    Script script;
    steps(script);
  };
  EXPECT_DEATH(run(), "Metal's rules: .*" + rule);
}

TEST_F(MetalRules, AllowTheRightSteps) {
  Script script;
  script.pages[0] = std::byte{7};
  script.MakeResident(script.buffer);
  script.Run();
  EXPECT_EQ(script.pages[4], std::byte{7});
}

TEST_F(MetalRules, LimitBuffers) {
  ExpectBreach("whole pages", [](Script& s) { s.Wrap(MapPages(kMiB).subspan(4096, kPageBytes)); });
  ExpectBreach("whole pages", [](Script& s) { s.Wrap(MapPages(kMiB).first(4096)); });
  ExpectBreach("same page", [](Script& s) { s.Wrap(s.pages); });
  ExpectBreach("maxBufferLength", [](Script& s) {
    stand_in::PoseAs("working-set=1");
    s.Wrap(MapPages(kMiB));
  });
  ExpectBreach("unmapped before", [](Script& s) { UnmapPages(s.pages); });
}

TEST_F(MetalRules, DemandResidency) {
  ExpectBreach("resident memory", [](Script& s) { s.Run(); });
  ExpectBreach("resident memory", [](Script& s) {
    Send(s.set, kAddAllocation, s.buffer);
    Send(s.queue, kAddResidencySet, s.set);
    s.Run();
  });
  ExpectBreach("resident memory", [](Script& s) {
    s.MakeResident(s.buffer);
    s.Run(kPageBytes);
  });
  ExpectBreach("under a running", [](Script& s) {
    s.MakeResident(s.buffer);
    for (int attempt = 0; attempt < 100; ++attempt) {
      stand_in::PoseAs("faults=1");  // It then runs for 20 ms.
      s.queue = Adopt(Send(s.device, kNewCommandQueue));
      Send(s.queue, kAddResidencySet, s.set);
      s.Begin();
      s.Copy();
      Send(s.encoder, kEndEncoding);
      Send(s.commands, kCommit);
      Send(s.set, kCommitSet);
    }
  });
  ExpectBreach("95%", [](Script& s) {
    stand_in::PoseAs("working-set=2");
    for (int count = 0; count < 2; ++count) s.MakeResident(s.Wrap(MapPages(kMiB)));
  });
  ExpectBreach("32 residency sets", [](Script& s) {
    for (int count = 0; count < 33; ++count) s.MakeResident(s.buffer);
  });
}

TEST_F(MetalRules, DemandOrder) {
  ExpectBreach("barrier", [](Script& s) {
    s.Begin();
    s.Copy();
    s.Copy();
  });
  ExpectBreach("fence", [](Script& s) {
    s.MakeResident(s.buffer);
    s.Run();
    s.Run();
  });
}

TEST_F(MetalRules, GuardEncoders) {
  ExpectBreach("without endEncoding", [](Script& s) { s.Begin(); });
  ExpectBreach("encoder was open", [](Script& s) {
    s.Begin();
    Send(s.commands, kCommit);
  });
  ExpectBreach("after its commit", [](Script& s) {
    s.Begin();
    s.Finish();
    Send(s.commands, kCommit);
  });
  ExpectBreach("threadgroup", [](Script& s) {
    s.Begin();
    s.Copy(4, 64);
  });
}

TEST_F(MetalRules, GuardLifetimes) {
  ExpectBreach("last release", [](Script& s) {
    {
      const AutoreleasePool inner;
      s.commands = Send(s.queue, kCommandBuffer);
    }
    Send(s.commands, kStatus);
  });
  ExpectBreach("autorelease pool",
               [](Script& s) { std::thread([&] { Send(s.device, kName); }).join(); });
  ExpectBreach("selector", [](Script& s) { Send(s.device, Message<void(Device*)>{"nmae"}); });
  ExpectBreach("forked", [](Script& s) {
    if (fork() == 0) Send(s.device, kName);
    int status = 0;
    if (wait(&status) > 0 && WIFSIGNALED(status)) std::abort();
  });
}

TEST_F(MetalRules, DemandExactArithmetic) {
  ExpectBreach("fast math", [](Script& s) {
    const auto options = New<CompileOptions>();
    Send(options, kSetLanguageVersion, kLanguageVersion3_1);
    Send(s.device, kNewLibrary, StringOf(""), options, nullptr);
  });
}

}  // namespace
}  // namespace deltafin::metal
