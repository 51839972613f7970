#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "base/memory_pool.h"

namespace deltafin {

// Makes pages of RAM reachable by a GPU, as by pinning them or wrapping them in a driver's buffer.
class RamMapper {
 public:
  virtual ~RamMapper() = default;
  // Returns false to refuse the pages, and the allocation then fails.
  virtual bool Map(std::byte* data, size_t bytes) = 0;
  // Returns once the GPU has finished with the pages. It ignores pages that it never mapped.
  virtual void Unmap(std::byte* data) = 0;
};

// The memories of one process: its RAM, and the VRAM of each GPU that has its own. Each is a pool
// with one budget. Back ends borrow the pools, so all who work in RAM share a single budget.
class Memory {
 public:
  explicit Memory(size_t ram_bytes = SIZE_MAX);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  // Its buffers are page-aligned, so drives can read into them.
  MemoryPool& ram() { return ram_; }
  MemoryPool& AddVram(size_t budget_bytes, std::unique_ptr<Allocator> allocator);
  // Gives the mapper every buffer of RAM that is allocated from now on.
  void AddRamMapper(std::unique_ptr<RamMapper> mapper) { mappers_.push_back(std::move(mapper)); }

 private:
  std::vector<std::unique_ptr<RamMapper>> mappers_;
  MemoryPool ram_;
  std::deque<MemoryPool> vram_;
};

}  // namespace deltafin
