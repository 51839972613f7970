#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <latch>
#include <numeric>
#include <vector>

#include "base/sizes.h"
#include "compute/gpu/cuda/gpu.h"
#include "compute/gpu/cuda/runtime.h"
#include "compute/gpu/staging_ring.h"
#include "compute/rig.h"

namespace deltafin {
namespace {

constexpr size_t kValues = kMiB;

// Floats in device memory, with host memory to upload them from.
class Slot {
 public:
  explicit Slot(Rig& rig)
      : rig_(rig),
        staged_(rig->ram().Allocate(kValues * sizeof(float), "a slot")),
        placed_(rig->pool().Allocate(staged_.size(), "a slot")) {}

  void Upload(float value) const {
    std::fill_n(staged_.floats(), kValues, value);
    const std::span<const std::byte> all(staged_.data(), staged_.size());
    const UploadPart parts[] = {
        {all.first(1001), placed_.data()}, {}, {all.subspan(1001), placed_.data() + 1001}};
    rig_->Upload(parts);
  }
  Rows rows() const { return Rows::Dense(placed_.floats(), 1, kValues); }

 private:
  Rig& rig_;
  Buffer staged_;
  Buffer placed_;
};

TEST(CudaTransfers, ThreadsRefillSlotsBehindTheirFences) {
  constexpr size_t kSlots = 4;
  constexpr size_t kUploads = 40;
  constexpr size_t kUses = 50;  // So that an upload which ignored its fence would be seen.
  Rig rig(Gpu(), 32);
  const Rows sum = rig.Put(HostRows(1, kValues));
  std::vector<Slot> slots;
  std::vector<std::future<void>> arrivals(kSlots);
  const auto refill = [&](size_t upload) {
    const Slot& slot = slots[upload % kSlots];
    arrivals[upload % kSlots] =
        std::async(std::launch::async, [&slot, upload, fence = rig->Submit()] {
          fence->Wait();
          slot.Upload(upload + 1);
        });
  };
  slots.reserve(kSlots);
  for (size_t i = 0; i < kSlots; ++i) slots.emplace_back(rig);
  for (size_t i = 0; i < kSlots; ++i) refill(i);
  for (size_t upload = 0; upload < kUploads; ++upload) {
    arrivals[upload % kSlots].get();
    for (size_t use = 0; use < kUses; ++use) rig->Add(slots[upload % kSlots].rows(), sum);
    if (upload + kSlots < kUploads) refill(upload + kSlots);
  }
  constexpr size_t kExpected = kUses * kUploads * (kUploads + 1) / 2;
  EXPECT_TRUE(SameBytes(rig.Get(sum), HostRows(1, kValues, kExpected)));
}

// If an upload did wait, this test would never end.
TEST(CudaTransfers, AnUploadDoesNotWaitForOtherStreams) {
  Rig rig(Gpu(), 32);
  const Slot slot(rig);
  slot.Upload(1);
  const cuda::Stream stream(kTestDevice);
  std::latch gate(1);
  for (cudaStream_t held : {stream.Use(), cudaStreamLegacy}) {
    const auto wait = [](void* latch) { static_cast<std::latch*>(latch)->wait(); };
    EXPECT_EQ(cudaLaunchHostFunc(held, wait, &gate), cudaSuccess);
  }
  slot.Upload(2);
  gate.count_down();
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_TRUE(SameBytes(rig.Get(slot.rows()), HostRows(1, kValues, 2)));
}

TEST(CudaTransfers, WritesAndReadsLapTheRing) {
  constexpr size_t kRingValues = gpu::StagingRing::kBytes / sizeof(float);
  Rig rig(Gpu(), 32);
  for (HostRows rows : {HostRows(3, kRingValues + 7), HostRows(kRingValues / 10, 33)}) {
    std::iota(rows.values.begin(), rows.values.end(), 0.0f);
    EXPECT_TRUE(SameBytes(rig.Get(rig.Put(rows, Rig::Layout::kUnaligned)), rows));
  }
}

TEST(CudaTransfers, QueuedArgumentsSurviveLapsOfTheRing) {
  constexpr size_t kTopK = 3000;
  constexpr size_t kCalls = 3 * gpu::StagingRing::kBytes / (kTopK * sizeof(float));
  Rig rig(Gpu(), 32);
  const Rows ones = rig.Put(HostRows(kTopK, 32, 1));
  const Rows out = rig.Poisoned(kCalls, 32);
  HostRows expected(kCalls, 32);
  for (size_t call = 0; call < kCalls; ++call) {
    rig->SumExperts(ones, std::vector<float>(kTopK, call), out.Slice(call, 1));
    std::fill_n(&expected(call, 0), 32, call * kTopK);
  }
  EXPECT_TRUE(SameBytes(rig.Get(out), expected));
}

}  // namespace
}  // namespace deltafin
