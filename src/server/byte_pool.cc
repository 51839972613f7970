#include "server/byte_pool.h"

namespace deltafin::server {

BytePool::Lease::~Lease() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.used_ -= bytes_;
  pool_.freed_.notify_all();
}

void BytePool::Lease::Grow(size_t bytes) {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.used_ += bytes;
  bytes_ += bytes;
}

void BytePool::Lease::GrowWhenSpare(size_t bytes) {
  std::unique_lock lock(pool_.mutex_);
  pool_.freed_.wait(lock, [&] { return pool_.used_ + bytes <= pool_.capacity_; });
  pool_.used_ += bytes;
  bytes_ += bytes;
}

size_t BytePool::used() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

}  // namespace deltafin::server
