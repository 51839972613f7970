#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace deltafin {

// The source of a pool's memory.
class Allocator {
 public:
  virtual ~Allocator() = default;
  // Null if the system refuses. The contents are undefined.
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(std::byte* data, size_t bytes) = 0;
  // What an allocation of `bytes` really takes.
  virtual size_t Footprint(size_t bytes) const = 0;
  // Keeps an allocation from being paged or compressed until it is freed, if the system allows.
  virtual void Wire(std::byte* /*data*/, size_t /*bytes*/) {}
  // For an allocator that takes memory in blocks: from now on it holds no more than this, or than
  // its allocations need, and gives back the unused parts of its blocks to do so.
  virtual void SetCeiling(size_t /*bytes*/) noexcept {}
};

// Whole pages, in huge pages where possible, returned to the system as soon as they are freed.
std::unique_ptr<Allocator> MakePageAllocator();

class MemoryPool;

// A share of a pool's budget, with or without memory behind it. It must not outlive the pool.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  explicit operator bool() const { return pool_ != nullptr; }
  std::byte* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }
  size_t size() const { return size_; }
  // Keeps the buffer from being paged. This touches every page, so call it after writing them.
  void Wire() const;

 private:
  friend class MemoryPool;
  Buffer(MemoryPool* pool, std::byte* data, size_t size, bool is_elsewhere = false)
      : pool_(pool), data_(data), size_(size), is_elsewhere_(is_elsewhere) {}
  void Swap(Buffer& other) noexcept;

  MemoryPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  bool is_elsewhere_ = false;  // It came from Reserve.
};

// One memory, RAM or VRAM, with an enforced budget. A single thread uses it at a time.
class MemoryPool {
 public:
  // `flag` is the option that sets the budget, for messages.
  MemoryPool(std::string flag, size_t budget_bytes, std::unique_ptr<Allocator> allocator);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // These call the reclaimer if the budget is short, and throw kOutOfMemory naming `purpose` if it
  // still is.
  Buffer Allocate(size_t bytes, std::string_view purpose);
  // Only counts, for memory that is allocated elsewhere.
  Buffer Reserve(size_t bytes, std::string_view purpose);
  // Only counts, for a buffer of this pool that will take its place.
  Buffer Earmark(size_t bytes, std::string_view purpose);

  // Empty if that much is not spare. It never reclaims.
  Buffer AllocateIfSpare(size_t bytes);

  // The reclaimer frees what it can until `wanted_bytes` are spare.
  using Reclaimer = std::function<void(size_t wanted_bytes)>;
  void set_reclaimer(Reclaimer reclaimer) { reclaimer_ = std::move(reclaimer); }

  // While a model loads, allocations may exceed the budget. RequireSpare ends that, and checks all
  // needs at once, so that too small a budget gets one message with a figure that will do.
  void AllowOverdraft() { allows_overdraft_ = true; }
  // Throws kOutOfMemory unless the budget leaves `needed_bytes` spare.
  void RequireSpare(size_t needed_bytes, std::string_view purpose);
  // Ends the message of too small a budget, if raising the flag is not enough.
  void set_advice(std::string advice) { advice_ = std::move(advice); }
  void set_budget_bytes(size_t bytes);
  // Lowers the budget to the most that a device allows, whatever the flag says. `reason` follows
  // "because", and ends with the remedy if there is one.
  void CapBudget(size_t most_bytes, std::string reason, bool is_due_to_others = false);
  // Empty unless CapBudget has lowered the budget.
  std::string_view cap_reason() const { return is_capped_ ? cap_reason_ : std::string_view(); }
  // Whether other programs have the rest, so that the user could have had more.
  bool is_capped_by_others() const { return is_capped_ && is_cap_due_to_others_; }
  // Nothing may be allocated at the time.
  void ReplaceAllocator(std::unique_ptr<Allocator> allocator);

  size_t Footprint(size_t bytes) const { return allocator_->Footprint(bytes); }
  const std::string& flag() const { return flag_; }
  size_t budget_bytes() const { return budget_bytes_; }
  size_t used_bytes() const { return used_bytes_; }
  size_t spare_bytes() const { return budget_bytes_ - std::min(budget_bytes_, used_bytes_); }
  size_t peak_bytes() const { return peak_bytes_; }

  // Throws kOutOfMemory, with the budget that would do.
  [[noreturn]] void FailTooSmall(size_t needed_total_bytes, std::string_view purpose) const;

 private:
  friend class Buffer;
  void MakeSpare(size_t bytes, std::string_view purpose);
  void Charge(size_t bytes);
  void Release(const Buffer& buffer);
  void UpdateCeiling();

  std::string flag_;
  std::string advice_;
  size_t budget_bytes_;
  size_t cap_bytes_ = SIZE_MAX;
  std::string cap_reason_;
  bool is_capped_ = false;
  bool is_cap_due_to_others_ = false;
  std::unique_ptr<Allocator> allocator_;
  Reclaimer reclaimer_;
  bool allows_overdraft_ = false;
  size_t used_bytes_ = 0;
  size_t elsewhere_bytes_ = 0;  // The part of used_bytes_ that is reserved.
  size_t peak_bytes_ = 0;
};

}  // namespace deltafin
