#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "weights/loader.h"

namespace deltafin {

// Uploads matrices to one GPU in chunks of rows, in the order in which they were offered. An offer
// can be shortened at any time, which leaves its last rows to the CPU. One thread calls it.
class Link {
 public:
  // Each has a thread. Beside a busy CPU one may wait long for a core, while the others' cross.
  static constexpr size_t kChunksInFlight = 4;

  struct Request {
    WeightView from;           // In RAM.
    std::byte* to = nullptr;   // In VRAM, with room for the whole matrix in its DeviceLayout.
    size_t rows = 0;           // The first rows to upload: a multiple of kWidthStep, or all.
    Loader::Ticket filled_by;  // The transfer that brings the matrix to RAM, if there is one.
    std::shared_ptr<Fence> free_after;  // `to` may be overwritten after this.
  };
  // Counts of an offer's first rows.
  struct Progress {
    size_t arrived = 0;
    size_t started = 0;
    size_t offered = 0;
  };
  struct Offer;
  using Ticket = std::shared_ptr<Offer>;

  Link(Loader& loader, size_t tier, size_t chunk_bytes);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  // Never blocks. Both buffers must stay alive until the ticket has been waited for.
  Ticket Start(Request request);
  Progress ProgressOf(const Ticket& ticket) const;
  // Offers only `rows`, or those that have been started if they are more. Returns that number.
  size_t Shorten(const Ticket& ticket, size_t rows);
  // Blocks until all offered rows have arrived, and returns the error if some could not.
  std::exception_ptr Wait(const Ticket& ticket);

  // What has been offered and not started.
  size_t BacklogBytes() const;

 private:
  void Serve(bool yields);
  void UploadChunk(std::unique_lock<std::mutex>& lock, Offer& offer);
  void Stop();

  Loader& loader_;
  const size_t tier_;
  const size_t chunk_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable arrived_;
  std::deque<Ticket> queue_;  // The offers that have rows left to start.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace deltafin
