#include "compute/gpu/staging_ring.h"

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/context.h"

namespace deltafin::gpu {

StagingRing::StagingRing(Gpu& gpu, MemoryPool& ram)
    : gpu_(gpu),
      host_share_(ram.Reserve(kBytes, "the GPU's staging memory")),
      host_(gpu.AllocateShared(kBytes)),
      mirror_(gpu.pool().Allocate(kBytes, "the GPU's staging memory")) {}

void StagingRing::Send() {
  if (sent_ == taken_) return;
  RunMap(gpu_, {.x = {host_.address + sent_},
                .result = {gpu_.AddressOf(mirror_.data() + sent_)},
                .tokens = 1,
                .width = Narrow((taken_ - sent_) / sizeof(float)),
                .kind = kMapCopy});
  sent_ = taken_;
}

Address StagingRing::StageBytes(std::span<const std::byte> bytes) {
  const size_t offset = Take(bytes.size());
  std::ranges::copy(bytes, host_.data.get() + offset);
  return gpu_.AddressOf(mirror_.data() + offset);
}

StagingRing::Borrowed StagingRing::Borrow(size_t values) {
  Send();
  const size_t offset = Take(values * sizeof(float));
  sent_ = taken_;
  return {reinterpret_cast<float*>(host_.data.get() + offset), host_.address + offset};
}

size_t StagingRing::Take(size_t bytes) {
  constexpr size_t kAlignment = 128;
  DELTAFIN_ASSERT(bytes <= kMostBytes);
  if (taken_ + bytes > segment_ * kSegmentBytes + kMostBytes) {
    Send();
    segment_done_.at(segment_) = gpu_.Submit();
    segment_ = (segment_ + 1) % kSegments;
    if (segment_done_.at(segment_)) segment_done_.at(segment_)->Wait();
    sent_ = taken_ = segment_ * kSegmentBytes;
  }
  const size_t offset = taken_;
  taken_ += RoundUp(bytes, kAlignment);
  return offset;
}

}  // namespace deltafin::gpu
