#include "compute/emulated/emulated_device.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"
#include "base/threads/work_queue.h"

namespace deltafin {
namespace {

// Addresses of the device's own memory have this bit, which no address of the host has.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 54;

template <typename Value>
Value* FlipDeviceBit(Value* pointer) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Value*>(reinterpret_cast<uintptr_t>(pointer) ^ kDeviceBit);
}

class PromisedFence final : public Fence {
 public:
  void Signal() { promise_.set_value(); }
  void Wait() override { std::shared_future(reached_).wait(); }

 private:
  std::promise<void> promise_;
  std::shared_future<void> reached_ = promise_.get_future().share();
};

// The device's queue and its address ranges. The pools share it, since they may outlive the device.
class Hardware {
 public:
  void Record(std::function<void()> operation) {
    recorded_.push_back(std::move(operation));
    has_unsubmitted_ = true;
  }

  std::shared_ptr<Fence> Submit() {
    constexpr size_t kSubmissionsBetweenStalls = 29;
    const bool stalls = ++submissions_ % kSubmissionsBetweenStalls == 0;
    const auto fence = std::make_shared<PromisedFence>();
    queue_.Post([stalls, fence, operations = std::exchange(recorded_, {})] {
      if (stalls) std::this_thread::sleep_for(std::chrono::microseconds(500));
      for (const auto& operation : operations) operation();
      fence->Signal();
    });
    has_unsubmitted_ = false;
    return fence;
  }

  bool has_unsubmitted() const { return has_unsubmitted_; }

  void AddRange(const std::byte* data, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    ranges_[reinterpret_cast<uintptr_t>(data)] = bytes;
  }

  // Returns once no operation uses the range.
  void RemoveRange(const std::byte* data) {
    Submit()->Wait();
    const std::scoped_lock lock(mutex_);
    ranges_.erase(reinterpret_cast<uintptr_t>(data));
  }

  // The host's address of memory that the device can reach.
  template <typename Value>
  Value* Translate(Value* pointer) const {
    if (pointer == nullptr) return nullptr;
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::scoped_lock lock(mutex_);
    auto range = ranges_.upper_bound(address);
    DELTAFIN_ASSERT(range != ranges_.begin());
    --range;
    DELTAFIN_ASSERT(address - range->first <= range->second);
    return (address & kDeviceBit) != 0 ? FlipDeviceBit(pointer) : pointer;
  }

 private:
  std::vector<std::function<void()>> recorded_;
  std::atomic<bool> has_unsubmitted_ = false;
  size_t submissions_ = 0;
  mutable std::mutex mutex_;
  std::map<uintptr_t, size_t> ranges_;  // Guarded by mutex_.
  WorkQueue queue_;
};

class OwnAllocator final : public Allocator {
 public:
  explicit OwnAllocator(std::shared_ptr<Hardware> hardware) : hardware_(std::move(hardware)) {}

  std::byte* Allocate(size_t bytes) override {
    std::byte* data = pages_->Allocate(bytes);
    std::fill_n(data, bytes, std::byte{0xFF});  // NaN, for whoever counts on zeros.
    hardware_->AddRange(FlipDeviceBit(data), bytes);
    return FlipDeviceBit(data);
  }

  void Free(std::byte* data, size_t bytes) override {
    hardware_->RemoveRange(data);
    pages_->Free(FlipDeviceBit(data), bytes);
  }

  size_t Footprint(size_t bytes) const override { return pages_->Footprint(bytes); }

 private:
  std::shared_ptr<Hardware> hardware_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
};

class SharedMapper final : public RamMapper {
 public:
  explicit SharedMapper(std::shared_ptr<Hardware> hardware) : hardware_(std::move(hardware)) {}

  bool Map(std::byte* data, size_t bytes) override {
    std::fill_n(data, bytes, std::byte{0xFF});
    hardware_->AddRange(data, bytes);
    return true;
  }

  void Unmap(std::byte* data) override { hardware_->RemoveRange(data); }

 private:
  std::shared_ptr<Hardware> hardware_;
};

MemoryPool& AttachMemory(EmulatedMemory kind, Memory& memory,
                         const std::shared_ptr<Hardware>& hardware) {
  if (kind != EmulatedMemory::kShared)
    return memory.AddVram(8 * kGiB, std::make_unique<OwnAllocator>(hardware));
  memory.AddRamMapper(std::make_unique<SharedMapper>(hardware));
  return memory.ram();
}

class EmulatedDevice final : public Backend {
 public:
  EmulatedDevice(EmulatedMemory kind, EmulatedFlaw flaw, const BackendOptions& options,
                 std::unique_ptr<Backend> cpu, const std::shared_ptr<Hardware>& hardware)
      : Backend({.description = "emulated device",
                 .is_asynchronous = true,
                 .prefers_large_batches = true,
                 .vram_is_from_ram = kind == EmulatedMemory::kCarvedFromRam,
                 .weight_alignment = kDeviceAlignment},
                options.memory, AttachMemory(kind, *options.memory, hardware)),
        flaw_(flaw),
        cpu_(std::move(cpu)),
        hardware_(hardware) {}
  EmulatedDevice(const EmulatedDevice&) = delete;
  EmulatedDevice& operator=(const EmulatedDevice&) = delete;
  ~EmulatedDevice() override { hardware_->Submit()->Wait(); }

  const Hardware& hardware() const { return *hardware_; }
  uint64_t uploaded_bytes() const { return uploaded_bytes_; }
  void set_upload_watch(std::function<void()> watch) { upload_watch_ = std::move(watch); }

  void Upload(std::span<const UploadPart> parts) override {
    if (upload_watch_) upload_watch_();
    for (const UploadPart& part : parts) {
      std::ranges::copy(part.from, Aligned(part.to));
      uploaded_bytes_ += part.from.size();
    }
  }

  std::shared_ptr<Fence> Submit() override { return hardware_->Submit(); }

  void Write(std::span<const float> from, Rows to) override {
    Later(&Backend::Write, Own(from), At(to));
  }
  void Read(Rows from, std::span<float> to) override {
    Later(&Backend::Read, At(from), to);
    Submit()->Wait();
    if (flaw_ == EmulatedFlaw::kWrongLastBit)
      to.back() = std::bit_cast<float>(std::bit_cast<uint32_t>(to.back()) ^ 1);
  }

  void Map(const MapOp& op, Rows in, Rows out) override {
    Later(&Backend::Map, op, At(in), At(out));
  }
  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    Later(&Backend::RmsNorm, At(x), At(weight), eps, At(out));
  }
  void LayerNorm(Rows x, const float* weight, const float* bias, float eps, Rows out) override {
    Later(&Backend::LayerNorm, At(x), At(weight), At(bias), eps, At(out));
  }
  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    Later(&Backend::ApplyRope, At(cos_sin), head_dim, At(x));
  }
  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    Later(&Backend::MixResiduals, AtEach(candidates), At(probe), eps, At(out));
  }

  void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                     Rows out) override {
    Later(&Backend::MatMulByHeads, At(weights), heads, At(x), At(out));
  }
  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    const auto choices = std::make_shared<std::vector<std::vector<uint32_t>>>();
    std::vector<ExpertJob> owned;
    for (const ExpertJob& job : jobs) {
      owned.push_back({At(job.gate), At(job.up), At(job.down),
                       choices->emplace_back(Own(job.choices)), At(job.coded)});
    }
    Later(&Backend::RunExperts, activation, owned, top_k, At(x), At(out));
    hardware_->Record([choices] {});  // Keeps them until then.
  }
  void DecodeExperts(std::span<const CodedExpert> experts, std::byte* plain) override {
    Later(&Backend::DecodeExperts, AtEach(experts), Aligned(plain));
  }
  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    Later(&Backend::SumExperts, At(outputs), Own(weights), At(out));
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& in, float* state,
              Rows out) override {
    Later(&Backend::RunKda, shape,
          KdaWeights{At(weights.conv), At(weights.decay_rate), At(weights.decay_bias),
                     At(weights.norm)},
          KdaInputs{At(in.q), At(in.k), At(in.v), At(in.decay), At(in.beta)}, At(state), At(out));
  }
  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    Later(&Backend::AbsorbQueries, shape, At(expansion), At(queries), At(out));
  }
  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    Later(&Backend::Attend, shape, At(absorbed_queries), first_position, AtEach(blocks), At(out));
  }
  void ScorePositions(const MlaShape& shape, Rows queries, Rows gates, size_t first_position,
                      std::span<const float* const> blocks, Rows scores) override {
    Later(&Backend::ScorePositions, shape, At(queries), At(gates), first_position, AtEach(blocks),
          At(scores));
  }
  void ChoosePositions(Rows scores, size_t first_position, Rows chosen) override {
    Later(&Backend::ChoosePositions, At(scores), first_position, At(chosen));
  }
  void AttendToChosen(const MlaShape& shape, Rows absorbed_queries, Rows chosen,
                      std::span<const float* const> blocks, Rows out) override {
    Later(&Backend::AttendToChosen, shape, At(absorbed_queries), At(chosen), AtEach(blocks),
          At(out));
  }
  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    Later(&Backend::AttendToAll, head_dim, At(queries), At(keys), At(values), At(out));
  }

 private:
  // Each `At` gives the same thing at the host's address.
  template <typename Value>
  Value* At(Value* pointer) const {
    return hardware_->Translate(pointer);
  }
  Rows At(Rows rows) const { return {At(rows.data), rows.count, rows.width, rows.stride}; }
  WeightView At(const WeightView& view) const {
    DELTAFIN_ASSERT(view.pool == &pool());
    return {view.shape, Aligned(view.values), Aligned(view.scales)};
  }
  CodedExpert At(const CodedExpert& expert) const {
    return {Aligned(expert.data), expert.bytes, expert.groups};
  }

  template <typename Value>
  Value* Aligned(Value* pointer) const {
    DELTAFIN_ASSERT(reinterpret_cast<uintptr_t>(pointer) % kDeviceAlignment == 0);
    return At(pointer);
  }

  template <typename Value>
  static std::vector<std::remove_const_t<Value>> Own(std::span<Value> values) {
    return {values.begin(), values.end()};
  }

  template <typename Value>
  std::vector<std::remove_const_t<Value>> AtEach(std::span<Value> values) const {
    auto owned = Own(values);
    for (auto& value : owned) value = At(value);
    return owned;
  }

  template <typename Operation, typename... Args>
  void Later(Operation operation, const Args&... args) {
    hardware_->Record([=, cpu = cpu_.get()] { (cpu->*operation)(args...); });
  }

  EmulatedFlaw flaw_;
  std::atomic<uint64_t> uploaded_bytes_ = 0;
  std::function<void()> upload_watch_;
  std::unique_ptr<Backend> cpu_;
  std::shared_ptr<Hardware> hardware_;
};

}  // namespace

TestBackend EmulatedBackend(EmulatedMemory memory, EmulatedFlaw flaw) {
  return {memory == EmulatedMemory::kShared ? "EmulatedUnified" : "EmulatedDevice",
          [memory, flaw](const BackendOptions& options) {
            auto cpu = CpuTestBackend().make(
                {.threads = options.threads, .widest_row = options.widest_row});
            return std::make_unique<EmulatedDevice>(memory, flaw, options, std::move(cpu),
                                                    std::make_shared<Hardware>());
          }};
}

bool HasUnsubmittedWork(const Backend& emulated) {
  return dynamic_cast<const EmulatedDevice&>(emulated).hardware().has_unsubmitted();
}

void WatchUploads(Backend& emulated, std::function<void()> watch) {
  dynamic_cast<EmulatedDevice&>(emulated).set_upload_watch(std::move(watch));
}

uint64_t UploadedBytes(const Backend& emulated) {
  return dynamic_cast<const EmulatedDevice&>(emulated).uploaded_bytes();
}

}  // namespace deltafin
