// The tests at a Mac's real size touch none of their memory.

#include <algorithm>
#include <random>

#include "base/sizes.h"
#include "compute/gpu/metal/stand_in/posed_mac.h"
#include "support/errors.h"

namespace deltafin::metal {
namespace {

using stand_in::MeasureMemory;
using stand_in::PoseAs;
using testing::HasSubstr;

constexpr size_t kExpertBytes = 17'551'360;

class MetalMemory : public PosedMac {
 protected:
  void TearDown() override {
    held.clear();
    gpu.reset();
    memory.reset();
    EXPECT_EQ(MeasureMemory().resident_bytes, 0);
    PosedMac::TearDown();
  }

  void Start(size_t working_set_bytes, size_t budget_bytes) {
    PoseAs(fmt::format("working-set={}", working_set_bytes / kMiB));
    memory = std::make_shared<Memory>(budget_bytes);
    gpu = Open(memory);
  }

  MemoryPool& pool() const { return memory->ram(); }

  // Takes a buffer as a pass does: kernels are given its address.
  bool Use(size_t bytes) {
    Buffer buffer = pool().AllocateIfSpare(bytes);
    if (!buffer) return false;
    gpu->AddressOf(buffer.data());
    held.push_back(std::move(buffer));
    return true;
  }

  void UseAllAgain() const {
    for (const Buffer& buffer : held) gpu->AddressOf(buffer.data());
  }

  void DropScattered(size_t count) {
    std::ranges::shuffle(held, random);
    held.resize(held.size() - count);
  }

  std::shared_ptr<Memory> memory;
  std::unique_ptr<gpu::Gpu> gpu;
  std::vector<Buffer> held;
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(MetalMemory, ABudgetIsCappedAt95PercentOfTheWorkingSet) {
  Start(20 * kGiB, 30 * kGiB);
  EXPECT_LE(pool().budget_bytes(), 19 * kGiB);
  EXPECT_GE(pool().budget_bytes(), 19 * kGiB - 16 * kMiB);
  EXPECT_THAT(pool().cap_reason(), HasSubstr("95%"));
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"a context", "is the most", "95%"},
                        [&] { pool().Reserve(20 * kGiB, "a context"); }));
}

TEST_F(MetalMemory, ASmallerBudgetStands) {
  Start(20 * kGiB, 1'000'000'000);
  EXPECT_EQ(pool().budget_bytes(), 1'000'000'000);
  EXPECT_EQ(pool().cap_reason(), "");
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"raise --ram"},
                        [&] { pool().Reserve(2 * kGiB, "a context"); }));
}

TEST_F(MetalMemory, K3FillsA128GigabyteMacInAFewLargeBuffers) {
  Start(107 * kGiB, 120 * kGiB);
  // The spine's matrices are of many sizes.
  while (pool().used_bytes() < 84'000'000'000) Use(kMiB << random() % 8 | random() % kMiB);
  while (Use(kExpertBytes)) continue;
  UseAllAgain();
  EXPECT_LT(pool().spare_bytes(), pool().Footprint(kExpertBytes));
  EXPECT_GT(held.size(), 3000);
  EXPECT_LT(MeasureMemory().buffers, 128);
  EXPECT_LT(MeasureMemory().buffers_made, 256);
  EXPECT_LE(MeasureMemory().peak_resident_bytes, pool().budget_bytes());
}

TEST_F(MetalMemory, ACacheThatTurnsOverMakesNoBuffers) {
  Start(20 * kGiB, 8 * kGiB);
  while (Use(kExpertBytes)) continue;
  const size_t made = MeasureMemory().buffers_made;
  for (size_t round = 0; round < 20; ++round) {
    DropScattered(50);
    while (Use(kExpertBytes)) continue;
  }
  EXPECT_EQ(MeasureMemory().buffers_made, made);
}

TEST_F(MetalMemory, ScatteredExpertsMakeRoomForALargeBuffer) {
  Start(20 * kGiB, 30 * kGiB);
  while (Use(kExpertBytes)) continue;
  DropScattered(150);
  ASSERT_TRUE(Use(RoundDown(pool().spare_bytes(), kMiB)));
  UseAllAgain();
  EXPECT_GE(MeasureMemory().resident_bytes, pool().used_bytes());
  EXPECT_LE(MeasureMemory().peak_resident_bytes, pool().budget_bytes());
}

TEST_F(MetalMemory, WhatIsReservedElsewhereIsGivenBackToTheSystem) {
  Start(20 * kGiB, 8 * kGiB);
  while (Use(kExpertBytes)) continue;
  pool().set_reclaimer([&](size_t wanted_bytes) {
    while (pool().spare_bytes() < wanted_bytes) DropScattered(1);
  });
  const Buffer elsewhere = pool().Reserve(3 * kGiB, "other programs");
  // What is kept is wired again at once.
  EXPECT_LE(MeasureMemory().resident_bytes, 5 * kGiB);
  EXPECT_GE(MeasureMemory().resident_bytes, 5 * kGiB - 2 * kExpertBytes);
}

TEST_F(MetalMemory, NothingIsWiredUntilAKernelNeedsIt) {
  Start(20 * kGiB, 8 * kGiB);
  held.push_back(pool().Allocate(kGiB, "a ring"));
  EXPECT_EQ(MeasureMemory().resident_bytes, 0);
}

TEST_F(MetalMemory, AnOverdraftNeverPassesTheWorkingSet) {
  Start(2 * kGiB, kGiB);
  pool().AllowOverdraft();
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"95%"}, [&] {
    while (Use(kExpertBytes)) continue;
  }));
}

TEST_F(MetalMemory, TwoPoolsShareTheWorkingSet) {
  Start(20 * kGiB, 12 * kGiB);
  const auto second = std::make_shared<Memory>(12 * kGiB);
  const auto other = Open(second);
  EXPECT_LE(second->ram().budget_bytes(), 7 * kGiB);
  EXPECT_GE(second->ram().budget_bytes(), 6 * kGiB);
  EXPECT_THAT(second->ram().cap_reason(), HasSubstr("other Deltafin processes"));
}

TEST_F(MetalMemory, ABufferBeyondMetalsLimitIsRefused) {
  Start(2 * kGiB, 2 * kGiB);
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"Metal allows none above"},
                        [&] { pool().Allocate(kGiB + 1, "a matrix"); }));
}

TEST_F(MetalMemory, ARefusedBufferCanBeAskedForAgain) {
  Start(2 * kGiB, kGiB);
  held.push_back(pool().Allocate(kMiB, "a matrix"));
  PoseAs("no-buffers");
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"Metal refused"}, [&] { UseAllAgain(); }));
  PoseAs("");
  EXPECT_NE(gpu->AddressOf(held[0].data()), 0);
}

TEST_F(MetalMemory, RandomUseKeepsEveryByteAndTheBudget) {
  Start(kGiB, 96 * kMiB);
  std::vector<Buffer> reserves(4);
  const auto mark = [](const Buffer& buffer) { return static_cast<std::byte>(buffer.size() | 1); };
  for (size_t step = 0; step < 5000 && !HasFailure(); ++step) {
    if (step % 50 == 0) {
      Buffer& reserve = reserves[random() % reserves.size()] = {};
      reserve = pool().Reserve(random() % (pool().spare_bytes() + 1) / 2, "a test");
    }
    if (Use(1 + random() % (kKiB << random() % 14))) {
      held.back().data()[0] = held.back().data()[held.back().size() - 1] = mark(held.back());
    } else {
      DropScattered(held.size() / 4);
    }
    const Buffer& any = held[random() % held.size()];
    ASSERT_EQ(any.data()[0], mark(any));
    ASSERT_EQ(any.data()[any.size() - 1], mark(any));
    ASSERT_EQ(gpu->AddressOf(any.data() + any.size() - 1),
              gpu->AddressOf(any.data()) + any.size() - 1);
    size_t total_bytes = MeasureMemory().resident_bytes;
    for (const Buffer& reserve : reserves) total_bytes += reserve.size();
    ASSERT_LE(total_bytes, pool().budget_bytes());
  }
}

}  // namespace
}  // namespace deltafin::metal
