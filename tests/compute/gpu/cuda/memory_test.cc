#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

#include "base/sizes.h"
#include "compute/gpu/cuda/gpu.h"
#include "support/errors.h"

namespace deltafin {
namespace {

using testing::HasSubstr;
using testing::Optional;

std::unique_ptr<Backend> MakeWithVram(size_t vram_bytes) {
  return Gpu().make(
      {.memory = std::make_shared<Memory>(64 * kMiB), .vram_bytes = vram_bytes, .widest_row = 256});
}

size_t FreeBytes() {
  size_t free_bytes = 0;
  size_t card_bytes = 0;
  EXPECT_EQ(cudaMemGetInfo(&free_bytes, &card_bytes), cudaSuccess);
  return free_bytes;
}

TEST(CudaDevice, OneThatDoesNotExistIsRefused) {
  const Driver& driver = *Device::Parse("cuda").driver;
  EXPECT_THAT(driver.why_unavailable(99), Optional(HasSubstr("no GPU 99")));
  EXPECT_THAT(driver.why_unavailable(-1), Optional(HasSubstr("no GPU -1")));
  EXPECT_TRUE(FailsWith(ErrorKind::kDevice, {"no GPU 99"},
                        [] { MakeBackend(Device::Parse("cuda:99"), {}); }));
}

TEST(CudaMemory, ABudgetBeyondTheCardIsRefused) {
  EXPECT_TRUE(
      FailsWith(ErrorKind::kOutOfMemory, {"--vram", "free"}, [] { MakeWithVram(100'000 * kGiB); }));
}

TEST(CudaMemory, ABudgetBelowTheBackEndsOwnNeedsIsRefused) {
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"raise --vram"}, [] { MakeWithVram(kMiB); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"raise --ram"},
                        [] { Gpu().make({.memory = std::make_shared<Memory>(kKiB)}); }));
}

TEST(CudaMemory, BothBudgetsAreEnforced) {
  const auto backend = MakeWithVram(2 * kGiB);
  EXPECT_FALSE(backend->works_in_ram());
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"--vram", "a matrix"},
                        [&] { backend->pool().Allocate(2 * kGiB - 64 * kMiB, "a matrix"); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"--ram", "a matrix"},
                        [&] { backend->ram().Allocate(65 * kMiB, "a matrix"); }));
}

TEST(CudaMemory, AllOfTheDefaultBudgetCanBeAllocated) {
  const auto backend = MakeWithVram(0);
  MemoryPool& pool = backend->pool();
  EXPECT_GT(pool.spare_bytes(), FreeBytes() / 2);
  EXPECT_TRUE(pool.AllocateIfSpare(RoundDown(pool.spare_bytes(), 2 * kMiB)));
}

TEST(CudaMemory, ARefusalByTheDriverLeavesTheBackEndWorking) {
  const auto backend = MakeWithVram(0);
  const Buffer row = backend->pool().Allocate(sizeof(float), "a row");
  const auto rival = MakeWithVram(0);
  const Buffer taken = rival->pool().Allocate(kGiB, "a rival");
  EXPECT_FALSE(backend->pool().AllocateIfSpare(backend->pool().spare_bytes() - 2 * kMiB));

  float value = 1;
  backend->Zero(Rows::Dense(row.floats(), 1, 1));
  backend->Read(Rows::Dense(row.floats(), 1, 1), {&value, 1});
  EXPECT_EQ(value, 0);
}

TEST(CudaMemory, TheFootprintCoversWhatTheDriverTakes) {
  const auto backend = MakeWithVram(2 * kGiB);
  MemoryPool& pool = backend->pool();
  for (const auto& [bytes, count] : {std::pair<size_t, size_t>(4, 20000),
                                     {5000, 4000},
                                     {300'000, 200},
                                     {700'000, 100},
                                     {1'100'000, 40},
                                     {2'200'000, 40},
                                     {17'547'264, 20}}) {
    const size_t free_before = FreeBytes();
    std::vector<Buffer> buffers(count);
    for (Buffer& buffer : buffers) {
      buffer = pool.Allocate(bytes, "a buffer");
      ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kDeviceAlignment, 0);
    }
    // The last page may be partly empty.
    EXPECT_LE(free_before - FreeBytes(), count * pool.Footprint(bytes) + 2 * kMiB) << bytes;
  }
}

TEST(CudaMemory, HostMemoryIsPinnedAndPageAligned) {
  const auto backend = MakeWithVram(2 * kGiB);
  for (const size_t bytes : {size_t{1}, 5 * kMiB + 3}) {
    const Buffer buffer = backend->ram().Allocate(bytes, "a buffer");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % sysconf(_SC_PAGESIZE), 0);
    cudaPointerAttributes attributes;
    ASSERT_EQ(cudaPointerGetAttributes(&attributes, buffer.data() + bytes - 1), cudaSuccess);
    EXPECT_EQ(attributes.type, cudaMemoryTypeHost);
  }
}

}  // namespace
}  // namespace deltafin
