#include "compute/gpu/metal/kernel_queue.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"

namespace deltafin::metal {
namespace {

// Asking a queue for its 65th command buffer would block, with no limit.
constexpr uint64_t kMostRunningBatches = 32;

// A waiter looks at the command buffer this often, since one that is killed may never signal.
constexpr uint64_t kLookMs = 50;
// macOS ends most hangs by itself, so this is a last resort. Looks are counted rather than timed,
// so that a Mac's sleep is not taken for a hang.
constexpr uint64_t kPatienceMs = 600'000;
constexpr uint64_t kPatienceAfterFailureMs = 2'000;

}  // namespace

KernelQueue::KernelQueue(std::shared_ptr<const Pipelines> pipelines)
    : pipelines_(std::move(pipelines)) {
  const mtl::AutoreleasePool pool;
  queue_ = Adopt(Send(adapter().device, mtl::kNewCommandQueue));
  event_ = Adopt(Send(adapter().device, mtl::kNewSharedEvent));
  if (queue_ == nullptr || event_ == nullptr)
    Fail(ErrorKind::kDevice, "Metal gives no command queue on {}; use --device cpu",
         adapter().name);
}

void KernelQueue::Dispatch(gpu::Kernel kernel, const gpu::Grid& grid,
                           std::span<const std::byte> arguments) {
  DELTAFIN_ASSERT(arguments.size() <= gpu::kMostArgumentBytes);
  ThrowIfFailed();
  if (grid.x * grid.y * grid.z == 0) return;  // Metal refuses an empty grid.
  std::array<std::byte, gpu::kMostArgumentBytes> padded = {};
  std::ranges::copy(arguments, padded.begin());

  const mtl::AutoreleasePool pool;
  // Metal cannot see what kernels reach through addresses, so it orders nothing by itself.
  if (encoder_ == nullptr) {
    OpenBatch();
  } else {
    Send(encoder_, mtl::kMemoryBarrier, mtl::kBarrierScopeBuffers);
  }
  Send(encoder_, mtl::kSetPipeline, pipelines_->Get(kernel));
  Send(encoder_, mtl::kSetBytes, padded.data(), padded.size(), 0);
  Send(encoder_, mtl::kDispatchGroups, {grid.x, grid.y, grid.z}, {gpu::kThreads, 1, 1});
  if (gauge_.IsDueAfter(grid,
                        [this] { return latest_.number - 1 - Send(event_, mtl::kSignaledValue); }))
    CloseBatch();
}

uint64_t KernelQueue::Submit() {
  CloseBatch();
  ThrowIfFailed();
  return latest_.number;
}

void KernelQueue::Wait(uint64_t batch) {
  Retire(batch);
  ThrowIfFailed();
}

void KernelQueue::Drain() noexcept {
  CloseBatch();
  Retire(latest_.number);
}

void KernelQueue::OpenBatch() {
  Wait(latest_.number - std::min(latest_.number, kMostRunningBatches));
  Batch batch = {.number = latest_.number + 1,
                 .commands = Retain(Send(queue_, mtl::kCommandBuffer)),
                 .starts_after = latest_.ends_with,
                 .ends_with = Adopt(Send(adapter().device, mtl::kNewFence))};
  if (batch.commands != nullptr && batch.ends_with != nullptr)
    encoder_ = Retain(Send(batch.commands, mtl::kComputeEncoder, mtl::kDispatchTypeConcurrent));
  if (encoder_ == nullptr) {
    Break("Metal gives no command buffer");
  }
  if (batch.starts_after != nullptr) Send(encoder_, mtl::kWaitForFence, batch.starts_after);
  latest_ = std::move(batch);
}

void KernelQueue::CloseBatch() {
  if (encoder_ == nullptr) return;
  const mtl::AutoreleasePool pool;
  Send(encoder_, mtl::kUpdateFence, latest_.ends_with);
  Send(std::exchange(encoder_, {}), mtl::kEndEncoding);
  if (HasFailed()) return;  // Its kernels would take addresses from memory that was never written.
  Send(latest_.commands, mtl::kEncodeSignal, event_, latest_.number);
  Send(latest_.commands, mtl::kCommit);
  gauge_.Restart();
  const std::scoped_lock lock(mutex_);
  running_.push_back(latest_);
}

void KernelQueue::Retire(uint64_t last) {
  const mtl::AutoreleasePool pool;
  std::unique_lock lock(mutex_);
  while (!running_.empty() && (running_.front().number <= last || failure_)) {
    const Batch oldest = running_.front();
    lock.unlock();
    const bool has_ended = AwaitEnd(oldest);
    lock.lock();
    if (!has_ended) {
      failure_ = failure_.value_or(fmt::format("it has hung for {} s", kPatienceMs / 1000));
      running_.clear();
    } else if (!failure_ && Send(oldest.commands, mtl::kStatus) == mtl::kCommandBufferStatusError) {
      failure_ = TextOf(Send(oldest.commands, mtl::kError));
    }
    if (!running_.empty() && running_.front().number == oldest.number) running_.pop_front();
  }
}

bool KernelQueue::AwaitEnd(const Batch& batch) {
  for (uint64_t waited_ms = 0;
       Send(batch.commands, mtl::kStatus) < mtl::kCommandBufferStatusCompleted;
       waited_ms += kLookMs) {
    if (waited_ms >= (HasFailed() ? kPatienceAfterFailureMs : kPatienceMs)) return false;
    // A command buffer that has failed may signal too, and only its final status tells.
    if (Send(event_, mtl::kWaitUntilSignaled, batch.number, kLookMs))
      Send(batch.commands, mtl::kWaitUntilCompleted);
  }
  return true;
}

void KernelQueue::Break(std::string reason) {
  {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::move(reason);
  }
  ThrowIfFailed();
}

bool KernelQueue::HasFailed() {
  const std::scoped_lock lock(mutex_);
  return failure_.has_value();
}

void KernelQueue::ThrowIfFailed() {
  const std::scoped_lock lock(mutex_);
  if (!failure_) return;
  Fail(ErrorKind::kDevice,
       "{} failed while running kernels ({}); start the program again, and if it recurs close "
       "others "
       "that use the GPU, lower --ram or use --device cpu",
       adapter().name, *failure_);
}

}  // namespace deltafin::metal
