#include "compute/gpu/cuda/memory.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "base/sizes.h"
#include "compute/backend.h"

namespace deltafin::cuda {
namespace {

// The driver maps whole pages, and packs allocations of up to half a page into them in grains.
constexpr size_t kPageBytes = 2 * kMiB;
constexpr size_t kGrainBytes = 512;

class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(const Stream& stream) : stream_(stream) {}

  std::byte* Allocate(size_t bytes) override {
    UseDevice(stream_.device());
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, InGrains(bytes));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    Check(status, "allocating memory");
    return static_cast<std::byte*>(data);
  }

  void Free(std::byte* data, size_t /*bytes*/) override {
    stream_.Drain();
    cudaFree(data);
  }

  // A small allocation also answers for its share of the end of a page, where no other would fit.
  size_t Footprint(size_t bytes) const override {
    if (bytes > kPageBytes) return RoundUp(bytes, kPageBytes);
    return DivideUp(kPageBytes, kPageBytes / InGrains(bytes));
  }

 private:
  static size_t InGrains(size_t bytes) { return RoundUp(std::max<size_t>(bytes, 1), kGrainBytes); }

  const Stream& stream_;
};

// Pinning huge pages that are already mapped is quicker than cudaHostAlloc.
class PinnedAllocator final : public Allocator {
 public:
  explicit PinnedAllocator(int device) : device_(device) {}

  std::byte* Allocate(size_t bytes) override {
    UseDevice(device_);
    std::byte* data = pages_->Allocate(bytes);
    if (data == nullptr) return nullptr;
    if (cudaHostRegister(data, Footprint(bytes), cudaHostRegisterDefault) == cudaSuccess) {
      pinned_.insert(data);
    } else {
      cudaGetLastError();  // Uploads still work, through the driver's own buffer.
    }
    return data;
  }

  void Free(std::byte* data, size_t bytes) override {
    if (pinned_.erase(data) > 0 && cudaSetDevice(device_) == cudaSuccess) cudaHostUnregister(data);
    pages_->Free(data, bytes);
  }

  size_t Footprint(size_t bytes) const override { return pages_->Footprint(bytes); }

 private:
  int device_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
  std::unordered_set<std::byte*> pinned_;
};

// The runtime cannot tell this process's share of the memory in use from that of others. A context
// holds a stack for every thread that the GPU can run at once, and a fixed amount besides.
size_t MostContextBytes(int device) {
  constexpr size_t kFixedBytes = 320 * kMiB;
  int processors = 0;
  int threads = 0;
  size_t stack_bytes = 0;
  const char* action = "reporting its size";
  Check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device), action);
  Check(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, device), action);
  Check(cudaDeviceGetLimit(&stack_bytes, cudaLimitStackSize), action);
  return kFixedBytes + stack_bytes * processors * threads;
}

}  // namespace

std::unique_ptr<Allocator> MakeDeviceAllocator(const Stream& stream) {
  return std::make_unique<DeviceAllocator>(stream);
}

std::unique_ptr<Allocator> MakePinnedAllocator(int device) {
  return std::make_unique<PinnedAllocator>(device);
}

VramBudget SettleVramBudget(int device, size_t wanted_bytes) {
  // For kernels, which load on first use, for streams, and for pages that are partly filled.
  constexpr size_t kGrowthBytes = 64 * kMiB;
  // For other programs, such as a desktop.
  constexpr size_t kMarginBytes = 256 * kMiB;

  UseDevice(device);
  int is_integrated = 0;
  Check(cudaDeviceGetAttribute(&is_integrated, cudaDevAttrIntegrated, device),
        "reporting its kind");
  // Such a GPU counts the file cache as memory in use, so its report of what is free is no guide.
  if (is_integrated != 0) {
    return {.total_bytes = wanted_bytes > 0 ? wanted_bytes : kOpenBudget,
            .driver_bytes = MostContextBytes(device) + kGrowthBytes,
            .is_unified = true};
  }
  size_t free_bytes = 0;
  size_t card_bytes = 0;
  Check(cudaMemGetInfo(&free_bytes, &card_bytes), "reporting its free memory");
  const size_t context_bytes = std::min(card_bytes - free_bytes, MostContextBytes(device));
  const size_t available_bytes = free_bytes + context_bytes;
  if (wanted_bytes > available_bytes) {
    Fail(ErrorKind::kOutOfMemory,
         "--vram asks for {}, but GPU {} has {} free out of {}; lower --vram, or leave it out to "
         "take what is free",
         FormatBytes(wanted_bytes), device, FormatBytes(available_bytes), FormatBytes(card_bytes));
  }
  return {.total_bytes = wanted_bytes > 0 ? wanted_bytes
                                          : available_bytes - std::min(free_bytes, kMarginBytes),
          .driver_bytes = context_bytes + kGrowthBytes};
}

}  // namespace deltafin::cuda
