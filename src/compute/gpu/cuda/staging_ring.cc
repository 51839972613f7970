#include "compute/gpu/cuda/staging_ring.h"

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/cuda/kernels/rowwise.h"

namespace deltafin::cuda {

StagingRing::StagingRing(const Stream& stream, MemoryPool& host_memory, MemoryPool& device_memory)
    : stream_(stream),
      host_share_(host_memory.Reserve(kBytes, "the GPU's staging memory")),
      mirror_(device_memory.Allocate(kBytes, "the GPU's staging memory")) {
  void* host = nullptr;
  Check(cudaHostAlloc(&host, host_share_.size(), cudaHostAllocMapped), "pinning staging memory");
  host_.reset(static_cast<std::byte*>(host));
  for (size_t i = 0; i < kSegments; ++i) segment_done_.emplace_back(stream.device());
}

StagingRing::~StagingRing() { stream_.Drain(); }

void StagingRing::Send() {
  if (sent_ == taken_) return;
  const size_t words = (taken_ - sent_) / sizeof(float);
  const auto unsent = [&](std::byte* ring) {
    return Rows::Dense(reinterpret_cast<float*>(ring + sent_), 1, words);
  };
  Map(stream_.Use(), {MapOp::Kind::kCopy}, unsent(host_.get()), unsent(mirror_.data()));
  sent_ = taken_;
}

const std::byte* StagingRing::StageBytes(std::span<const std::byte> bytes) {
  const size_t offset = Take(bytes.size());
  std::ranges::copy(bytes, host_.get() + offset);
  return mirror_.data() + offset;
}

std::byte* StagingRing::BorrowBytes(size_t bytes) {
  Send();
  const size_t offset = Take(bytes);
  sent_ = taken_;
  return host_.get() + offset;
}

size_t StagingRing::Take(size_t bytes) {
  constexpr size_t kAlignment = 128;
  DELTAFIN_ASSERT(bytes <= kSegmentBytes);
  if (taken_ + bytes > (segment_ + 1) * kSegmentBytes) {
    Send();
    segment_done_[segment_].Record(stream_);
    segment_ = (segment_ + 1) % kSegments;
    segment_done_[segment_].Wait();
    sent_ = taken_ = segment_ * kSegmentBytes;
  }
  const size_t offset = taken_;
  taken_ += RoundUp(bytes, kAlignment);
  return offset;
}

}  // namespace deltafin::cuda
