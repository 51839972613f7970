#include "compute/gpu/metal/residency.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin::metal {
namespace {

// macOS evicts whole sets, so the memory is spread over several.
constexpr size_t kFullSetBytes = 4 * kGiB;
constexpr size_t kMostSets = 32;  // That a queue takes.

// macOS unwires the memory of a GPU that has idled for about a second, and may then page it.
constexpr double kRequestIntervalS = 0.2;

}  // namespace

Residency::Residency(std::shared_ptr<KernelQueue> queue)
    : queue_(std::move(queue)),
      claim_(queue_->adapter()),
      keeper_(std::in_place, kRequestIntervalS, [this] { RequestAgain(); }) {}

Residency::~Residency() {
  keeper_.reset();
  const mtl::AutoreleasePool pool;
  for (const Set& set : sets_) {
    Send(queue_->handle(), mtl::kRemoveResidencySet, set.handle);
    Send(set.handle, mtl::kEndResidency);
  }
}

void Residency::RequireRoom(size_t bytes) {
  for (const Set& set : sets_) bytes += set.bytes;
  if (const size_t granted = claim_.GrowTo(bytes); granted < bytes) {
    Fail(ErrorKind::kOutOfMemory, "the GPU needs {} of memory, but {} is the most, because {}",
         FormatBytes(bytes), FormatBytes(granted), claim_.Explain(granted));
  }
}

size_t Residency::Add(mtl::Buffer* buffer, size_t bytes) {
  queue_->Drain();
  const std::scoped_lock lock(mutex_);
  const auto emptiest = [this] { return std::ranges::min_element(sets_, {}, &Set::bytes); };
  if (sets_.empty() || (emptiest()->bytes >= kFullSetBytes && sets_.size() < kMostSets)) AddSet();
  const auto set = emptiest();
  Send(set->handle, mtl::kAddAllocation, buffer);
  Send(set->handle, mtl::kCommitSet);
  Send(set->handle, mtl::kRequestResidency);
  set->bytes += bytes;
  return set - sets_.begin();
}

void Residency::Remove(mtl::Owned<mtl::Buffer>& buffer, size_t bytes, size_t set) {
  queue_->Drain();
  const std::scoped_lock lock(mutex_);
  Send(sets_[set].handle, mtl::kRemoveAllocation, buffer);
  Send(sets_[set].handle, mtl::kCommitSet);
  sets_[set].bytes -= bytes;
  buffer = {};
}

void Residency::AddSet() {
  mtl::Error* error = nullptr;
  auto set = Adopt(Send(queue_->adapter().device, mtl::kNewResidencySet,
                        mtl::New<mtl::ResidencySetDescriptor>(), &error));
  if (set == nullptr) {
    Fail(ErrorKind::kDevice, "Metal gives no residency set on {} ({}); use --device cpu",
         queue_->adapter().name, TextOf(error));
  }
  Send(queue_->handle(), mtl::kAddResidencySet, set);
  sets_.push_back({std::move(set)});
}

void Residency::RequestAgain() {
  const std::scoped_lock lock(mutex_);
  const mtl::AutoreleasePool pool;
  for (const Set& set : sets_) Send(set.handle, mtl::kRequestResidency);
}

ResidentBuffer::ResidentBuffer(std::shared_ptr<Residency> residency, std::span<std::byte> pages)
    : residency_(std::move(residency)), bytes_(pages.size()) {
  residency_->RequireRoom(bytes_);
  const mtl::AutoreleasePool pool;
  // The storage mode is the default: shared with the CPU, and cached.
  buffer_ = Adopt(Send(residency_->queue().adapter().device, mtl::kNewBufferNoCopy, pages.data(),
                       bytes_, mtl::kResourceHazardTrackingModeUntracked, nullptr));
  if (buffer_ == nullptr) {
    Fail(ErrorKind::kOutOfMemory,
         "Metal refused a buffer of {}; close other programs or lower --ram", FormatBytes(bytes_));
  }
  address_ = Send(buffer_, mtl::kGpuAddress);
  set_ = residency_->Add(buffer_, bytes_);
}

ResidentBuffer::~ResidentBuffer() {
  const mtl::AutoreleasePool pool;
  residency_->Remove(buffer_, bytes_, set_);
}

}  // namespace deltafin::metal
