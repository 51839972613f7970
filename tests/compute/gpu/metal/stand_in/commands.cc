// Command queues, and all that goes through them.

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/sizes.h"
#include "compute/gpu/metal/stand_in/classes.h"

namespace deltafin::metal::stand_in {
namespace {

using namespace std::chrono_literals;

struct Dispatch {
  const Shader* shader = nullptr;
  gpu::Grid grid;
  std::vector<std::byte> arguments;
};

// What a queue's sets held as a command buffer was committed, for as long as they still hold it.
class ResidentMemory final : public DeviceMemory {
 public:
  void Add(const std::shared_ptr<const Allocation>& allocation) {
    allocations_.emplace(allocation->region.address, allocation);
  }

  Region Find(uint64_t address) const override {
    const auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) return {};
    const Allocation& allocation = *std::prev(after)->second;
    const bool is_inside = address - allocation.region.address < allocation.region.bytes;
    return is_inside && allocation.sets > 0 ? allocation.region : Region{};
  }

 private:
  std::map<uint64_t, std::shared_ptr<const Allocation>> allocations_;
};

struct Work;

// One lock and one signal serve every event and status.
struct Progress {
  std::mutex mutex;
  std::condition_variable changed;
  std::multimap<mtl::ResidencySet*, std::shared_ptr<const Work>> users;
  size_t pose = 0;
  size_t kernels = 0;  // Since that pose.

  template <typename Change>
  void Make(const Change& change) {
    const std::scoped_lock lock(mutex);
    change();
    changed.notify_all();
  }

  size_t CountKernel() {
    const std::scoped_lock lock(mutex);
    if (std::exchange(pose, CountPoses()) != pose) kernels = 0;
    return ++kernels;
  }
};

Progress& TheProgress() {
  static auto& progress = *new Progress;
  return progress;
}

struct Event {
  uint64_t value = 0;
  bool is_stuck = false;
};

// What the GPU's thread has of a command buffer. It holds no object, so that every release is the
// host's own.
struct Work {
  std::vector<Dispatch> dispatches;
  ResidentMemory memory;
  std::shared_ptr<Event> event;
  uint64_t value = 0;
  mtl::CommandBufferStatus status = mtl::kCommandBufferStatusNotEnqueued;

  bool IsOver() const {
    return status >= mtl::kCommandBufferStatusCompleted || (event && event->is_stuck);
  }
};

// False if it hangs.
bool Execute(Work& work) {
  Progress& progress = TheProgress();
  const auto signal = [&] {
    if (work.event) progress.Make([&] { work.event->value = work.value; });
  };
  for (const Dispatch& dispatch : work.dispatches) {
    const size_t number = progress.CountKernel();
    if (number == PosedNumber("hangs")) {
      progress.Make([&] { work.event->is_stuck = true; });
      return false;
    }
    if (number == PosedNumber("faults")) {
      signal();
      std::this_thread::sleep_for(20ms);
    }
    if (number == PosedNumber("kills") || number == PosedNumber("faults")) {
      progress.Make([&] { work.status = mtl::kCommandBufferStatusError; });
      return true;
    }
    if (PosesFor("skips-", *dispatch.shader)) continue;
    try {
      dispatch.shader->run(dispatch.grid, dispatch.arguments, work.memory,
                           Poses("keeps-subnormals"));
    } catch (const Error& error) {
      // Kernels that follow a failed one may meet any address, and a GPU would fail them too.
      if (!PosedNumber("kills") && !PosedNumber("faults"))
        ReportBreach(fmt::format("a kernel may touch only resident memory: {}", error.what()));
      progress.Make([&] { work.status = mtl::kCommandBufferStatusError; });
      return true;
    }
  }
  signal();
  progress.Make([&] { work.status = mtl::kCommandBufferStatusCompleted; });
  return true;
}

}  // namespace

template <>
struct StateOf<mtl::SharedEvent> final : State {
  std::shared_ptr<Event> event = std::make_shared<Event>();
  uint64_t last_encoded = 0;
};

template <>
struct StateOf<mtl::Fence> final : State {
  size_t updated_by = 0;  // The number of a pass of its queue.
};

template <>
struct StateOf<mtl::CommandQueue> final : State {
  ~StateOf() override {
    TheProgress().Make([&] { is_closing = true; });
    gpu.join();
  }

  void Serve() {
    while (true) {
      std::unique_lock lock(TheProgress().mutex);
      TheProgress().changed.wait(lock, [&] { return is_closing || !waiting.empty(); });
      if (waiting.empty()) return;
      const std::shared_ptr<Work> work = waiting.front();
      lock.unlock();
      if (!Execute(*work)) return;
      lock.lock();
      waiting.pop_front();
    }
  }

  std::vector<mtl::Owned<mtl::ResidencySet>> sets;
  size_t passes = 0;  // That have been committed.
  std::deque<std::shared_ptr<Work>> waiting;
  bool is_closing = false;
  std::thread gpu{[this] { Serve(); }};
};

template <>
struct StateOf<mtl::CommandBuffer> final : State {
  explicit StateOf(mtl::CommandQueue* owner) : queue(mtl::Retain(owner)) {}

  void RequireOpen() const {
    Require(!is_committed, "a command buffer was changed after its commit");
    Require(!is_encoding, "a command buffer was used while its encoder was open");
  }

  void Commit() {
    RequireOpen();
    is_committed = true;
    auto& owner = Get(queue);
    // Kernels reach untracked memory, so only a fence keeps two passes from overlapping.
    Require(owner.passes == (awaited ? Get(awaited).updated_by : 0),
            "a pass must wait for a fence that the pass before it updates");
    ++owner.passes;
    if (updated) Get(updated).updated_by = owner.passes;
    for (const auto& set : owner.sets) {
      for (const auto& allocation : ListResident(set)) work->memory.Add(allocation);
    }
    TheProgress().Make([&] {
      work->status = mtl::kCommandBufferStatusCommitted;
      owner.waiting.push_back(work);
      std::erase_if(TheProgress().users, [](const auto& user) { return user.second->IsOver(); });
      for (const auto& set : owner.sets) TheProgress().users.emplace(set, work);
    });
  }

  mtl::Owned<mtl::CommandQueue> queue;
  std::shared_ptr<Work> work = std::make_shared<Work>();
  mtl::Owned<mtl::Fence> awaited, updated;
  bool is_encoding = false;
  bool is_committed = false;
};

template <>
struct StateOf<mtl::ComputeCommandEncoder> final : State {
  explicit StateOf(mtl::CommandBuffer* owner) : commands(mtl::Retain(owner)) {}
  ~StateOf() override { Require(has_ended, "an encoder was released without endEncoding"); }

  StateOf<mtl::CommandBuffer>& Commands() const {
    Require(!has_ended, "an encoder was used after endEncoding");
    return Get(commands);
  }

  void Add(mtl::Size groups, mtl::Size threads) {
    Require(next.shader != nullptr, "a dispatch has no pipeline");
    Require(next.arguments.size() >= next.shader->argument_bytes,
            "a kernel's buffer 0 is too short");
    Require(threads.width == gpu::kThreads && threads.height == 1 && threads.depth == 1,
            "a threadgroup is not of the size that its kernel was compiled for");
    Require(groups.width * groups.height * groups.depth > 0, "a grid is empty");
    Require(!std::exchange(needs_barrier, true), "concurrent dispatches overlap without a barrier");
    Require(Commands().updated == nullptr,
            "a fence does not cover the dispatches after its update");
    next.grid = {groups.width, groups.height, groups.depth};
    Commands().work->dispatches.push_back(next);
  }

  mtl::Owned<mtl::CommandBuffer> commands;
  Dispatch next;
  bool needs_barrier = false;
  bool has_ended = false;
};

namespace {

void DefineQueue() {
  Implement(mtl::kNewCommandQueue, [](auto* /*self*/) { return Make<mtl::CommandQueue>(); });
  Implement(mtl::kAddResidencySet, [](auto* self, mtl::ResidencySet* set) {
    Require(Get(self).sets.size() < 32, "a queue takes at most 32 residency sets");
    Get(self).sets.push_back(mtl::Retain(set));
  });
  Implement(mtl::kRemoveResidencySet, [](auto* self, mtl::ResidencySet* set) {
    std::erase_if(Get(self).sets, [&](mtl::ResidencySet* held) { return held == set; });
  });
  Implement(mtl::kCommandBuffer, [](auto* self) {
    const std::scoped_lock lock(TheProgress().mutex);
    Require(Get(self).waiting.size() < 64, "a queue blocks beyond 64 unfinished command buffers");
    return Autorelease(Make<mtl::CommandBuffer>(self));
  });
}

void DefineCommandBuffer() {
  Implement(mtl::kComputeEncoder, [](auto* self, auto /*type*/) {
    Get(self).RequireOpen();
    Get(self).is_encoding = true;
    return Autorelease(Make<mtl::ComputeCommandEncoder>(self));
  });
  Implement(mtl::kEncodeSignal, [](auto* self, mtl::SharedEvent* event, uint64_t value) {
    Get(self).RequireOpen();
    Require(std::exchange(Get(event).last_encoded, value) < value, "an event's values must rise");
    Get(self).work->event = Get(event).event;
    Get(self).work->value = value;
  });
  Implement(mtl::kCommit, [](auto* self) { Get(self).Commit(); });
  Implement(mtl::kWaitUntilCompleted, [](auto* self) {
    const Work& work = *Get(self).work;
    std::unique_lock lock(TheProgress().mutex);
    TheProgress().changed.wait(lock, [&] {
      if (work.status >= mtl::kCommandBufferStatusCompleted) return true;
      Require(work.status == mtl::kCommandBufferStatusCommitted &&
                  !(work.event && work.event->is_stuck),
              "waitUntilCompleted would never return");
      return false;
    });
  });
  Implement(mtl::kStatus, [](auto* self) {
    const std::scoped_lock lock(TheProgress().mutex);
    return Get(self).work->status;
  });
  Implement(mtl::kError, [](auto* self) {
    const bool has_failed = Send(self, mtl::kStatus) == mtl::kCommandBufferStatusError;
    return has_failed ? Autorelease(Make<mtl::Error>("Impacting Interactivity")) : nullptr;
  });
}

void DefineEncoder() {
  Implement(mtl::kSetPipeline, [](auto* self, mtl::ComputePipelineState* pipeline) {
    Get(self).Commands();
    Get(self).next.shader = Get(pipeline).shader;
  });
  Implement(mtl::kSetBytes, [](auto* self, const void* data, uint64_t bytes, uint64_t index) {
    Get(self).Commands();
    Require(bytes <= 4 * kKiB && index == 0,
            "setBytes takes 4 KiB, and kernels have only buffer 0");
    const auto* first = static_cast<const std::byte*>(data);
    Get(self).next.arguments.assign(first, first + bytes);
  });
  Implement(mtl::kDispatchGroups, [](auto* self, auto... sizes) { Get(self).Add(sizes...); });
  Implement(mtl::kMemoryBarrier, [](auto* self, auto /*scope*/) {
    Get(self).Commands();
    Get(self).needs_barrier = false;
  });
  Implement(mtl::kWaitForFence, [](auto* self, mtl::Fence* fence) {
    Require(Get(self).Commands().work->dispatches.empty(),
            "a fence holds back only later dispatches");
    Get(self).Commands().awaited = mtl::Retain(fence);
  });
  Implement(mtl::kUpdateFence, [](auto* self, mtl::Fence* fence) {
    Get(self).Commands().updated = mtl::Retain(fence);
  });
  Implement(mtl::kEndEncoding, [](auto* self) {
    Get(self).Commands().is_encoding = false;
    Get(self).has_ended = true;
  });
}

void DefineEvents() {
  Implement(mtl::kNewFence, [](auto* /*self*/) { return Make<mtl::Fence>(); });
  Implement(mtl::kNewSharedEvent, [](auto* /*self*/) { return Make<mtl::SharedEvent>(); });
  Implement(mtl::kSignaledValue, [](auto* self) {
    const std::scoped_lock lock(TheProgress().mutex);
    return Get(self).event->value;
  });
  Implement(mtl::kWaitUntilSignaled, [](auto* self, uint64_t value, uint64_t timeout_ms) {
    const Event& event = *Get(self).event;
    std::unique_lock lock(TheProgress().mutex);
    TheProgress().changed.wait_for(lock, timeout_ms * 1ms,
                                   [&] { return event.value >= value || event.is_stuck; });
    return event.value >= value;
  });
}

}  // namespace

bool IsInUse(mtl::ResidencySet* set) {
  const std::scoped_lock lock(TheProgress().mutex);
  const auto [first, end] = TheProgress().users.equal_range(set);
  return std::any_of(first, end, [](const auto& user) { return !user.second->IsOver(); });
}

void DefineCommands() {
  DefineQueue();
  DefineCommandBuffer();
  DefineEncoder();
  DefineEvents();
}

}  // namespace deltafin::metal::stand_in
