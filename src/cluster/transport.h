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

// Carries frames between rank 0 and each other rank, whole and in order. Only Close blocks, and
// bytes move only during calls. One thread uses it at a time. Failures throw kNetwork.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual size_t rank() const = 0;
  virtual size_t ranks() const = 0;

  virtual void Send(size_t to, std::shared_ptr<const Bytes> bytes) = 0;
  // Advances the pending sends, and returns the size of the frames that are still unsent.
  virtual size_t Flush() = 0;
  // Returns a frame that has arrived. Until it is called, large frames wait at their senders.
  virtual std::optional<Frame> Poll() = 0;
  // Whether a frame has begun to arrive.
  virtual bool is_receiving() const = 0;

  // Waits for all ranks to close too, so it must be skipped once any is lost.
  virtual void Close() = 0;
};

// Loads Open MPI, and joins the MPI job that mpirun has started. Call it at most once. Throws
// kUnsupported if the program was built without it, or the machine lacks it.
std::unique_ptr<Transport> OpenMpiTransport();

}  // namespace deltafin::cluster
