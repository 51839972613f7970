#include "weights/sharing/link.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/activity.h"
#include "base/sizes.h"
#include "base/threads/spinning_lock.h"
#include "base/timeline.h"

namespace deltafin {
namespace {

// The side data is small, and comes whole with the first chunk.
std::vector<UploadPart> ListChunk(const Link::Request& request, size_t first_row, size_t rows) {
  const MatrixShape& shape = request.from.shape;
  const WeightLayout::Matrix there = DeviceLayout({{{shape}}}).matrices[0];
  const size_t offset = first_row * shape.row_bytes();
  std::vector<UploadPart> parts = {{{request.from.values + offset, rows * shape.row_bytes()},
                                    request.to + there.values + offset}};
  if (first_row == 0 && shape.scale_bytes() > 0)
    parts.push_back({{request.from.scales, shape.scale_bytes()}, request.to + there.scales});
  return parts;
}

// Blocks until the request's source is filled and its target is free.
std::exception_ptr AwaitBuffers(Loader& loader, const Link::Request& request) {
  try {
    if (request.free_after) request.free_after->Wait();
  } catch (...) {
    return std::current_exception();
  }
  return request.filled_by ? loader.Wait(request.filled_by) : nullptr;
}

}  // namespace

struct Link::Offer {
  const Request request;
  // Guarded by the link's mutex.
  size_t offered = request.rows;
  size_t started = 0;
  std::set<size_t> in_flight;  // Each chunk's first row.
  std::exception_ptr error;

  size_t arrived() const { return error ? 0 : in_flight.empty() ? started : *in_flight.begin(); }
};

Link::Link(Loader& loader, size_t tier, size_t chunk_bytes)
    : loader_(loader), tier_(tier), chunk_bytes_(chunk_bytes) {
  try {
    while (threads_.size() < kChunksInFlight)
      threads_.emplace_back([this, yields = !threads_.empty()] { Serve(yields); });
  } catch (...) {
    Stop();
    throw;
  }
}

Link::~Link() { Stop(); }

void Link::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  offered_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Link::Ticket Link::Start(Request request) {
  Ticket ticket = std::make_shared<Offer>(Offer{std::move(request)});
  {
    const std::unique_lock lock = LockSpinning(mutex_);
    queue_.push_back(ticket);
  }
  offered_.notify_all();
  return ticket;
}

Link::Progress Link::ProgressOf(const Ticket& ticket) const {
  const std::unique_lock lock = LockSpinning(mutex_);
  return {ticket->arrived(), ticket->started, ticket->offered};
}

size_t Link::Shorten(const Ticket& ticket, size_t rows) {
  const std::unique_lock lock = LockSpinning(mutex_);
  ticket->offered = std::clamp(rows, ticket->started, ticket->offered);
  if (ticket->started == ticket->offered) std::erase(queue_, ticket);
  return ticket->offered;
}

std::exception_ptr Link::Wait(const Ticket& ticket) {
  const ScopedActivity waiting(Activity::kAwaitingUploads);
  std::unique_lock lock = LockSpinning(mutex_);
  arrived_.wait(lock,
                [&] { return ticket->started == ticket->offered && ticket->in_flight.empty(); });
  return ticket->error;
}

size_t Link::BacklogBytes() const {
  const std::unique_lock lock = LockSpinning(mutex_);
  size_t bytes = 0;
  for (const Ticket& ticket : queue_)
    bytes += (ticket->offered - ticket->started) * ticket->request.from.shape.row_bytes();
  return bytes;
}

// Experts go before the spine, which the CPU can take over. One thread never yields, so that the
// link does not idle while the others wake.
void Link::Serve(bool yields) {
  std::unique_lock lock(mutex_);
  while (true) {
    offered_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    if (yields) {
      lock.unlock();
      loader_.YieldLink(tier_);
      lock.lock();
      if (queue_.empty()) continue;
    }
    const Ticket ticket = queue_.front();
    if (ticket->started == 0) {
      lock.unlock();
      std::exception_ptr error = AwaitBuffers(loader_, ticket->request);
      lock.lock();
      if (error) ticket->error = std::move(error);
    }
    if (!ticket->error && ticket->started < ticket->offered) UploadChunk(lock, *ticket);
    if (ticket->error) {
      ticket->offered = ticket->started;
      std::erase(queue_, ticket);
    }
    if (ticket->started == ticket->offered) arrived_.notify_all();
  }
}

// The offer is the queue's first.
void Link::UploadChunk(std::unique_lock<std::mutex>& lock, Offer& offer) {
  const size_t row_bytes = offer.request.from.shape.row_bytes();
  const size_t first_row = offer.started;
  const size_t rows =
      std::min(RoundUp(DivideUp(chunk_bytes_, row_bytes), kWidthStep), offer.offered - first_row);
  offer.started += rows;
  offer.in_flight.insert(first_row);
  if (offer.started == offer.offered) queue_.pop_front();
  lock.unlock();
  std::exception_ptr error;
  try {
    const Span span("uploads", "spine");
    loader_.UploadNow(tier_, ListChunk(offer.request, first_row, rows));
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  offer.in_flight.erase(first_row);
  if (error) offer.error = std::move(error);
}

}  // namespace deltafin
