#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "compute/gpu/card.h"
#include "compute/gpu/self_test.h"
#include "support/errors.h"

namespace deltafin {
namespace {

using gpu::Kernel;

// The card, but it notes which kernels are asked for, and never runs one of them.
class WatchedGpu final : public gpu::Gpu {
 public:
  WatchedGpu(const BackendOptions& options, std::set<Kernel>& asked, Kernel dropped)
      : card_(OpenTestCard(options)), asked_(asked), dropped_(dropped) {}

  Traits Describe() const override { return card_->Describe(); }
  MemoryPool& pool() const override { return card_->pool(); }
  size_t DriverBytes() const override { return card_->DriverBytes(); }
  uint64_t AddressOf(const void* data) const override { return card_->AddressOf(data); }
  gpu::SharedBuffer AllocateShared(size_t bytes) override { return card_->AllocateShared(bytes); }
  std::shared_ptr<Fence> Submit() override { return card_->Submit(); }
  void Upload(std::span<const UploadPart> parts) override { card_->Upload(parts); }

  void Dispatch(Kernel kernel, const gpu::Grid& grid,
                std::span<const std::byte> arguments) override {
    asked_.insert(kernel);
    if (kernel != dropped_ || IsCopy(kernel, arguments)) card_->Dispatch(kernel, grid, arguments);
  }

 private:
  // Copies also carry addresses, without which other kernels would fault.
  static bool IsCopy(Kernel kernel, std::span<const std::byte> arguments) {
    if (kernel != Kernel::kMap) return false;
    gpu::MapArguments map = {};
    std::memcpy(&map, arguments.data(), sizeof map);
    return map.kind == gpu::kMapCopy;
  }

  std::unique_ptr<gpu::Gpu> card_;
  std::set<Kernel>& asked_;
  Kernel dropped_;
};

class GpuSelfTest : public testing::Test {
 protected:
  std::optional<std::string> RunWithout(Kernel dropped) {
    const BackendOptions options = gpu::SelfTestOptions();
    const auto card =
        gpu::MakeBackend(std::make_unique<WatchedGpu>(options, asked, dropped), options);
    return gpu::FindDifference(*card, *MakeBackend(Device::Cpu(), gpu::SelfTestOptions()));
  }

  std::set<Kernel> asked;
};

TEST_F(GpuSelfTest, PassesAndRunsEveryKernelOfTheModel) {
  EXPECT_EQ(RunWithout(Kernel::kPrimitives), std::nullopt);
  EXPECT_EQ(asked.size(), gpu::kKernels.size() - 1);
  EXPECT_FALSE(asked.contains(Kernel::kPrimitives));
}

TEST_F(GpuSelfTest, NamesTheOperationThatWentWrong) {
  EXPECT_THAT(RunWithout(Kernel::kKdaShiftHistory),
              testing::Optional(testing::HasSubstr("of KDA's state is")));
}

TEST_F(GpuSelfTest, NoticesEachKernelThatDoesNothing) {
  for (size_t index = 1; index < gpu::kKernels.size(); ++index) {
    EXPECT_NE(RunWithout(static_cast<Kernel>(index)), std::nullopt) << gpu::kKernels.at(index).name;
  }
}

TEST(GpuDevice, OneThatDoesNotExistIsRefused) {
  const Driver& driver = *Device::Parse(TestDriverName()).driver;
  EXPECT_THAT(driver.why_unavailable(99), testing::Optional(testing::HasSubstr("no GPU 99")));
  EXPECT_THAT(driver.why_unavailable(-1), testing::Optional(testing::HasSubstr("no GPU -1")));
  EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"no GPU 99"},
                        [] { MakeBackend(Device::Parse(TestDriverName() + ":99"), {}); }));
}

}  // namespace
}  // namespace deltafin
