#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace deltafin::server {

// Counts heap memory against a part of the RAM budget. Any thread may use it, and it must outlive
// its leases.
class BytePool {
 public:
  // Bytes that count against the pool until the Lease is destroyed. One thread uses it at a time.
  class Lease {
   public:
    explicit Lease(BytePool& pool) : pool_(pool) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // Never waits, and may exceed the capacity: the caller decides what is too much.
    void Grow(size_t bytes);
    // Waits until the pool has room for `bytes`, which must not exceed its capacity.
    void GrowWhenSpare(size_t bytes);
    size_t bytes() const { return bytes_; }

   private:
    BytePool& pool_;
    size_t bytes_ = 0;
  };

  explicit BytePool(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }
  size_t used() const;

 private:
  const size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  size_t used_ = 0;
};

}  // namespace deltafin::server
