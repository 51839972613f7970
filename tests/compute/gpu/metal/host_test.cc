#include <gmock/gmock.h>

#include "base/sizes.h"
#include "compute/gpu/card.h"

namespace deltafin {
namespace {

TEST(MetalHost, PassesTheSelfTest) { EXPECT_EQ(RunSelfTest(Device::Parse("metal")), std::nullopt); }

TEST(MetalHost, KernelsReadAndWriteTheHostsOwnPages) {
  const auto backend = TestCard().make({.widest_row = 32});
  EXPECT_THAT(backend->Describe(), testing::StartsWith("metal ("));
  EXPECT_EQ(backend->tiers(), std::vector{&backend->ram()});
  const Buffer x = backend->ram().Allocate(32 * sizeof(float), "a row");
  std::fill_n(x.floats(), 32, 3);
  const Buffer sum = backend->ram().Allocate(x.size(), "a row");
  backend->Copy(AllOf(x), AllOf(sum));
  backend->Add(AllOf(x), AllOf(sum));
  backend->Submit()->Wait();
  EXPECT_THAT(std::vector(sum.floats(), sum.floats() + 32), testing::Each(6));
}

TEST(MetalHost, KernelsFollowBuffersWhoseBlockWasSplit) {
  constexpr size_t kValues = 32;
  const auto backend =
      TestCard().make({.memory = std::make_shared<Memory>(160 * kMiB), .widest_row = kValues});
  MemoryPool& pool = backend->pool();
  std::vector<Buffer> buffers;
  while (Buffer buffer = pool.AllocateIfSpare(kMiB)) buffers.push_back(std::move(buffer));
  const auto row = [&](size_t index) { return Rows::Dense(buffers[index].floats(), 1, kValues); };
  for (size_t i = 0; i < buffers.size(); ++i)
    backend->Write(std::vector<float>(kValues, i), row(i));

  // These kernels are still queued when their blocks are split.
  for (size_t i = 0; i < buffers.size(); i += 2) buffers[i] = {};
  backend->Add(row(1), row(3));
  const Buffer large = pool.Allocate(pool.spare_bytes() - kMiB, "all that is left");
  const Rows sum = Rows::Dense(large.floats(), 1, kValues);
  backend->Zero(sum);
  float expected = 1;
  for (size_t i = 1; i < buffers.size(); expected += i, i += 2) backend->Add(row(i), sum);
  std::vector<float> values(kValues);
  backend->Read(sum, values);
  EXPECT_THAT(values, testing::Each(expected));
}

}  // namespace
}  // namespace deltafin
