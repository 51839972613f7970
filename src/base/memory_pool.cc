#include "base/memory_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/activity.h"
#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

class PageAllocator final : public Allocator {
 public:
  std::byte* Allocate(size_t bytes) override {
    void* data =
        mmap(nullptr, Footprint(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    if (bytes >= 2 * kMiB) madvise(data, Footprint(bytes), MADV_HUGEPAGE);
#endif
    return static_cast<std::byte*>(data);
  }

  void Free(std::byte* data, size_t bytes) override { munmap(data, Footprint(bytes)); }

  size_t Footprint(size_t bytes) const override {
    return RoundUp(std::max<size_t>(bytes, 1), page_bytes_);
  }

  // The system refuses what is beyond its limits, and that memory is then merely pageable.
  void Wire(std::byte* data, size_t bytes) override { mlock(data, Footprint(bytes)); }

 private:
  size_t page_bytes_ = sysconf(_SC_PAGESIZE);
};

}  // namespace

std::unique_ptr<Allocator> MakePageAllocator() { return std::make_unique<PageAllocator>(); }

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  Swap(taken);
  return *this;
}

Buffer::~Buffer() {
  if (pool_ != nullptr) pool_->Release(*this);
}

void Buffer::Wire() const {
  const ScopedActivity wiring(Activity::kAllocating);
  if (data_ != nullptr) pool_->allocator_->Wire(data_, size_);
}

void Buffer::Swap(Buffer& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(is_elsewhere_, other.is_elsewhere_);
}

MemoryPool::MemoryPool(std::string flag, size_t budget_bytes, std::unique_ptr<Allocator> allocator)
    : flag_(std::move(flag)), budget_bytes_(budget_bytes), allocator_(std::move(allocator)) {}

Buffer MemoryPool::Allocate(size_t bytes, std::string_view purpose) {
  MakeSpare(Footprint(bytes), purpose);
  Buffer buffer = AllocateIfSpare(bytes);
  if (!buffer) {
    Fail(ErrorKind::kOutOfMemory,
         "the system refused {} for {}, with {} in use; close other programs or lower {}",
         FormatBytes(bytes), purpose, FormatBytes(used_bytes_), flag_);
  }
  return buffer;
}

Buffer MemoryPool::Reserve(size_t bytes, std::string_view purpose) {
  MakeSpare(bytes, purpose);
  Charge(bytes);
  elsewhere_bytes_ += bytes;
  UpdateCeiling();
  return {this, nullptr, bytes, true};
}

Buffer MemoryPool::Earmark(size_t bytes, std::string_view purpose) {
  MakeSpare(bytes, purpose);
  Charge(bytes);
  return {this, nullptr, bytes};
}

Buffer MemoryPool::AllocateIfSpare(size_t bytes) {
  if (Footprint(bytes) > spare_bytes() && !allows_overdraft_) return {};
  const ScopedActivity allocating(Activity::kAllocating);
  std::byte* data = allocator_->Allocate(bytes);
  if (data == nullptr) return {};
  Charge(Footprint(bytes));
  return {this, data, bytes};
}

void MemoryPool::RequireSpare(size_t needed_bytes, std::string_view purpose) {
  allows_overdraft_ = false;
  if (used_bytes_ + needed_bytes > budget_bytes_) FailTooSmall(used_bytes_ + needed_bytes, purpose);
}

void MemoryPool::set_budget_bytes(size_t bytes) {
  budget_bytes_ = bytes;
  UpdateCeiling();
}

void MemoryPool::CapBudget(size_t most_bytes, std::string reason, bool is_due_to_others) {
  if (most_bytes >= cap_bytes_) return;
  cap_bytes_ = most_bytes;
  cap_reason_ = std::move(reason);
  is_cap_due_to_others_ = is_due_to_others;
  is_capped_ = budget_bytes_ > most_bytes;
  if (is_capped_) set_budget_bytes(most_bytes);
}

void MemoryPool::ReplaceAllocator(std::unique_ptr<Allocator> allocator) {
  DELTAFIN_ASSERT(used_bytes_ == elsewhere_bytes_);
  allocator_ = std::move(allocator);
  UpdateCeiling();
}

void MemoryPool::FailTooSmall(size_t needed_total_bytes, std::string_view purpose) const {
  if (needed_total_bytes > cap_bytes_) {
    Fail(ErrorKind::kOutOfMemory,
         "{} would bring the memory in use to {}, but {} is the most, because {}", purpose,
         FormatBytes(needed_total_bytes), FormatBytes(cap_bytes_), cap_reason_);
  }
  // The program's resident code varies by up to 2 MB, with how the system has cached its file.
  constexpr size_t kMarginBytes = 3'000'000;
  size_t step = 1'000'000;
  while (needed_total_bytes / step >= 1000) step *= 10;
  Fail(ErrorKind::kOutOfMemory, "a budget of {} is too small for {}; raise {} to at least {}{}",
       FormatBytes(budget_bytes_), purpose, flag_,
       FormatBytes(RoundUp(needed_total_bytes + std::max(step, kMarginBytes), step)), advice_);
}

void MemoryPool::MakeSpare(size_t bytes, std::string_view purpose) {
  if (allows_overdraft_) return;
  if (bytes > spare_bytes() && reclaimer_) reclaimer_(bytes);
  if (bytes > spare_bytes()) FailTooSmall(used_bytes_ + bytes, purpose);
}

void MemoryPool::Charge(size_t bytes) {
  used_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
}

void MemoryPool::Release(const Buffer& buffer) {
  const ScopedActivity freeing(Activity::kAllocating);
  if (buffer.data_ != nullptr) allocator_->Free(buffer.data_, buffer.size_);
  used_bytes_ -= buffer.data_ != nullptr ? Footprint(buffer.size_) : buffer.size_;
  if (!buffer.is_elsewhere_) return;
  elsewhere_bytes_ -= buffer.size_;
  UpdateCeiling();
}

void MemoryPool::UpdateCeiling() {
  allocator_->SetCeiling(budget_bytes_ - std::min(budget_bytes_, elsewhere_bytes_));
}

}  // namespace deltafin
