#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "base/bytes.h"

namespace deltafin::cluster {

struct Frame {
  size_t from = 0;
  Bytes bytes;
};

// Carries letters between rank 0 and each other rank of a job, whole and in the order of their
// sending. Only Close blocks, and bytes move only during calls. One thread uses it at a time.
// Failures throw kNetwork.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual size_t rank() const = 0;
  virtual size_t ranks() const = 0;

  virtual void Send(size_t to, std::shared_ptr<const Bytes> bytes) = 0;
  // Moves what is being sent, and returns the size of the letters that are left.
  virtual size_t Flush() = 0;
  // A letter that has arrived. While it is not called, large ones wait at their senders.
  virtual std::optional<Frame> Poll() = 0;
  // Whether a letter has begun to arrive.
  virtual bool is_receiving() const = 0;

  // It waits for all ranks to do the same, so it is left out once any is lost.
  virtual void Close() = 0;
};

}  // namespace deltafin::cluster
